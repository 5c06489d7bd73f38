use std::process::Command;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{ApplicationId, ContainerId, LaunchSpec};

/// A service of `db` (two instances, with a port) and `web`, into which `web` is merged.
fn spec(web: Value) -> ServiceSpec {
    let mut component = json!({"name": "web", "number_of_containers": 1, "launch_command": "true"});
    component.as_object_mut().unwrap().extend(web.as_object().unwrap().clone());
    let db = json!({"name": "db", "number_of_containers": 2, "launch_command": "true",
        "configuration": {"properties": {"heddle.ports": "sql"}}});
    serde_json::from_value(json!({"name": "shop", "version": "1", "resource": {"memory": "64"},
        "components": [component, db]}))
    .unwrap()
}

fn refusal(spec: &ServiceSpec) -> String {
    Definition::check(spec, &Surroundings::default()).unwrap_err().to_string()
}

fn launch(web: Value) -> LaunchSpec {
    let surroundings = Surroundings::default();
    let definition = Definition::check(&spec(web), &surroundings).unwrap();
    let at = |host: &str, port| Address {
        host: host.into(),
        ip: [10, 0, 0, 1].into(),
        ports: [("SQL".to_owned(), port)].into(),
    };
    let directory = |reference: &Reference| {
        let all = [(0, at("a", 7000)), (1, at("b", 7001))].into_iter();
        all.filter(|(ordinal, _)| reference.ordinal.is_none_or(|named| named == *ordinal)).collect()
    };
    let container = ContainerId::new(ApplicationId { cluster_timestamp: 1, sequence: 1 }.attempt(1), 0, 1);
    let address = Address { host: "w".into(), ip: [10, 0, 0, 2].into(), ports: Default::default() };
    let viewpoint =
        Viewpoint { component: definition.component("web").unwrap(), ordinal: 3, container, address: &address };
    Scope::new(&surroundings, "Ada_L", &definition, &Directory::new(&directory), Some(viewpoint)).launch().unwrap()
}

/// What the launch script prints under a real shell.
fn output(web: Value) -> String {
    let script = launch(web).extras.files.pop().unwrap().content;
    let mut shell = Command::new("bash");
    let output = shell.args(["-c", &script]).env("LOG_DIRS", "/logs,/more").env("ON_NODE", "yes").output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn file(kind: &str, properties: Value) -> String {
    let files = json!([{"type": kind, "dest_file": "f", "properties": properties}]);
    launch(json!({"configuration": {"env": {"V": "a<b&\"c'\né"}, "files": files}})).extras.files[0].text("", "/w", "/l")
}

#[test]
fn a_wrong_spec_is_refused_by_field() {
    let properties = |key: &str, value: &str| json!({"configuration": {"properties": {key: value}}});
    for (web, expected) in [
        (json!({"name": "Web"}), "components[0].name: \"Web\" must be"),
        (json!({"name": "db"}), "components[db].name: two components"),
        (json!({"name": "db-1"}), "components[db-1].name: is also the name"),
        (json!({"number_of_containers": -1}), "components[web].number_of_containers: must be from 0"),
        (json!({"launch_command": " "}), "components[web].launch_command: is required"),
        (json!({"resource": {"memory": "1g"}}), "components[web].resource.memory: expected a whole number"),
        (json!({"artifact": {"id": "centos"}}), "components[web].artifact.type: DOCKER"),
        (json!({"artifact": {"id": "a.tgz", "type": "TARBALL"}}), "components[web].artifact.id: \"a.tgz\" must be"),
        (json!({"dependencies": ["dc"]}), "there is no component \"dc\"; did you mean db?"),
        (json!({"dependencies": ["web"]}), "components[web].dependencies: they form a cycle: web -> web"),
        (json!({"launch_command": "x ${DB_PORT_HTTP}"}), "db has no such port"),
        (properties("heddle.stop-comand", "x"), "did you mean heddle.stop-command?"),
        (properties("heddle.daemonizes", "maybe"), "[heddle.daemonizes]: expected true or false"),
        (json!({"configuration": {"files": [{"type": "XML", "dest_file": "../x"}]}}), "files[0].dest_file: must be"),
        (json!({"readiness_check": {"type": "PORT", "properties": {"port": "${PORT_X}"}}}), "is neither a port"),
        (json!({"readiness_check": {"type": "HTTP", "properties": {"url": "http://other/"}}}), "[url]: expected"),
    ] {
        let message = refusal(&spec(web));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_component_cannot_need_the_address_of_one_that_waits_for_it() {
    let mut spec = spec(json!({"launch_command": "x ${DB_HOST}"}));
    spec.components[1].dependencies.push("web".into());
    assert!(refusal(&spec).contains("refers to db, which starts only once web is ready"));
}

#[test]
fn variables_that_double_are_refused_quickly() {
    let doubling = (0..30).map(|level| (format!("V{level}"), format!("${{V{0}}}${{V{0}}}", level + 1)));
    let env: Properties = doubling.collect();
    assert!(refusal(&spec(json!({"configuration": {"env": env}}))).contains("expand to more than 4 MB"));
}

#[test]
fn variables_reach_the_command() {
    let command = "echo ${COMPONENT_INSTANCE_NAME} ${USER} ${DB_HOST} ${DB-1_PORT_SQL} ${DB_ADDRESS_SQL} <LOG_DIR> $A";
    let env = json!({"A": "$B/${ON_NODE}/$NOT_SET/${NOT_SET}", "B": "${THIS_HOST}${LOG_DIR}"});
    assert_eq!(
        output(json!({"launch_command": command, "configuration": {"env": env}})),
        "web-3 ada-l a,b 7001 a:7000,b:7001 /logs w/logs/yes/$NOT_SET/${NOT_SET}\n"
    );
}

#[test]
fn each_format_keeps_a_value_as_text() {
    let value = json!({"k": "${V}|${WORK_DIR}|${hbase.tmp.dir}"});
    assert!(file("XML", value.clone()).contains("<value>a&lt;b&amp;\"c'\né|/w|${hbase.tmp.dir}</value>"));
    assert_eq!(file("PROPERTIES", value.clone()), "k=a<b&\"c'\\u000a\\u00e9|/w|${hbase.tmp.dir}\n");
    assert_eq!(file("ENV", value.clone()), "export k='a<b&\"c'\\''\né|/w|${hbase.tmp.dir}'\n");
    let read: Value = serde_json::from_str(&file("JSON", value)).unwrap();
    assert_eq!(read, json!({"k": "a<b&\"c'\né|/w|${hbase.tmp.dir}"}));
    assert_eq!(file("YAML", json!({"a": "7", "b": "07", "c": "x: y"})), "\"a\": 7\n\"b\": \"07\"\n\"c\": \"x: y\"\n");
}

#[test]
fn a_hadoop_template_gets_its_variables_and_then_the_properties() {
    let files = json!([{"type": "HADOOP_XML", "dest_file": "s.xml", "src_file": "/s.xml", "properties": {"k": "v"}}]);
    let launch = launch(json!({"configuration": {"env": {"V": "<"}, "files": files}}));
    assert_eq!(launch.resources["templates/s.xml"].url.to_string(), "file:///s.xml");
    assert_eq!(
        launch.extras.files[0].text("<configuration>${V}${DB-0_HOST}</configuration>", "", ""),
        "<configuration>&lt;a  <property><name>k</name><value>v</value></property>\n</configuration>"
    );
}

#[test]
fn a_template_travels_with_every_address_and_waits_for_none() {
    let files = json!([{"type": "TEMPLATE", "dest_file": "t", "src_file": "/t", "properties": {"DB-1_HOST": "mine"}}]);
    let web = json!({"configuration": {"env": {"DB_IP": "own"}, "files": files}});
    let sent = serde_json::to_value(&launch(web.clone()).extras.files[0]).unwrap();
    assert_eq!(sent["template"]["variables"]["DB-0_ADDRESS_SQL"], "a:7000");
    let received: InlineFile = serde_json::from_value(sent).unwrap();
    assert_eq!(received.text("${DB_HOST} ${DB-1_HOST} ${DB_IP} ${THIS_HOST}", "", ""), "a,b mine own w");
    let definition = Definition::check(&spec(web), &Surroundings::default()).unwrap();
    assert_eq!(definition.component("web").unwrap().references, [].into());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_value_is_run_as_code(value in r#"(\$\(exit 9\)|\$\$|[q;'"`\\ \n*(){}é#-]){0,12}"#) {
        let web = json!({"launch_command": r#"printf %s "${V}|$V""#, "configuration": {"env": {"V": value}}});
        prop_assert_eq!(output(web), format!("{value}|{value}"));
    }

    #[test]
    fn text_with_no_known_variable_is_unchanged(text in r"[${}aé]{0,12}") {
        prop_assert_eq!(substitute(&text, |_| None), text);
    }
}
