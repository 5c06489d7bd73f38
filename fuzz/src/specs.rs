//! A Yarnfile, and then the service that it describes.

use heddle_api::service::read_json;
use heddle_model::service::ServiceCommand;
use heddle_model::settings::ManagerSettings;

use crate::Target;
use crate::world::World;

pub(crate) const YARNFILE: &str = r#"{"name": "shop", "version": "1", "lifetime": "3600", "queue": "default",
  "quicklinks": {"Site": "http://${WEB-0_HOST}:80/${SERVICE_NAME}"},
  "configuration": {"env": {"OWNER": "${USER}"}, "properties": {"yarn.service.container-failure.retry.max": 3}},
  "components": [
    {"name": "store", "number_of_containers": 1, "launch_command": "serve --dir ${WORK_DIR}",
     "resource": {"cpus": 1, "memory": "512"}, "restart_policy": "ON_FAILURE",
     "artifact": {"id": "file:///opt/store.tgz", "type": "TARBALL"},
     "readiness_check": {"type": "PORT", "properties": {"port": "9000"}},
     "configuration": {"files": [
       {"type": "HADOOP_XML", "dest_file": "store-site.xml", "properties": {"id": "${COMPONENT_ID}"}},
       {"type": "TEMPLATE", "dest_file": "a.conf", "properties": {"content": "{{NAME}} $${x} ${COMPONENT_NAME.lc}"}},
       {"type": "PROPERTIES", "dest_file": "a.properties", "properties": {"a b": "c\n"}}]}},
    {"name": "web", "number_of_containers": 2, "launch_command": "web ${STORE-0_IP}", "dependencies": ["store"],
     "resource": {"cpus": 1, "memory": "256", "additional": {}},
     "readiness_check": {"type": "HTTP", "properties": {"url": "http://${THIS_HOST}:80/up"}},
     "placement_policy": {"constraints": [{"type": "ANTI_AFFINITY", "scope": "NODE", "target_tags": ["web"]}]}}]}"#;

pub(crate) const TARGET: Target = Target {
    name: "specs",
    run: |input| {
        let Ok(spec) = read_json(&String::from_utf8_lossy(input)) else { return false };
        let mut world = World::new(ManagerSettings::default()).expect("the defaults are good");
        let accepted = world.command_service(ServiceCommand::Apply(spec));
        world.restart();
        accepted
    },
    seeds: || vec![YARNFILE.into()],
};
