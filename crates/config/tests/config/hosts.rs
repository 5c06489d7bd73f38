//! Host lists, racks and nodes' sizes.

use std::collections::BTreeMap;
use std::time::Duration;

use heddle_model::Resource;

use crate::Folder;

const INCLUDE: &str = "yarn.resourcemanager.nodes.include-path";
const EXCLUDE: &str = "yarn.resourcemanager.nodes.exclude-path";

#[test]
fn lists_are_words_or_xml() {
    let hosts = Folder::yarn(&[(INCLUDE, "in"), (EXCLUDE, "out.xml")])
        .file("in", "\u{feff}a b\t10.0.0.1 # not c\r\n\n# nor d\re\n")
        .file(
            "out.xml",
            "<hosts><host><name> a </name></host><host><name>b, c</name><timeout>12</timeout></host>\
             <host><name>d</name><timeout>-1</timeout></host></hosts>",
        )
        .settings()
        .manager
        .hosts;
    assert_eq!(Vec::from_iter(hosts.included), ["10.0.0.1", "a", "b", "e"]);
    let twelve = Some(Duration::from_secs(12));
    let expected = [("a", None), ("b", twelve), ("c", twelve), ("d", Some(Duration::MAX))];
    assert_eq!(hosts.excluded, expected.map(|(host, timeout)| (host.to_owned(), timeout)).into());
}

#[test]
fn a_list_that_cannot_be_read_is_refused_rather_than_taken_for_empty() {
    Folder::yarn(&[(INCLUDE, "gone")]).finds(&[&format!("yarn-site.xml:2: error: {INCLUDE}: cannot read gone")]);
    Folder::yarn(&[(EXCLUDE, "out.xml")])
        .file("out.xml", "<hosts>\n<host><name>a</name>\n<timeout>soon</timeout></host></hosts>")
        .finds(&["out.xml:3: error: expected seconds"]);
    let settings =
        Folder::yarn(&[(INCLUDE, "in")]).file("in", "\na,b").finds(&["in:2: warning: `a,b` is not a host name"]);
    assert!(!settings.manager.hosts.included.is_empty());
}

#[test]
fn racks_come_from_the_table_only_when_it_is_chosen() {
    let table = ("net.topology.table.file.name", "racks");
    let chosen = ("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping");
    let folder = Folder::yarn(&[table, chosen]).file("racks", "# host rack\na /one\n10.0.0.2\t/dc/two\nb\n");
    let topology = folder.finds(&["racks:4: warning: expected a host and its rack"]).manager.topology;
    assert_eq!(topology.table, BTreeMap::from([("a".into(), "/one".into()), ("10.0.0.2".into(), "/dc/two".into())]));

    let folder = Folder::yarn(&[table, ("topology.script.file.name", "racks.sh")]);
    let topology = folder.finds(&["yarn-site.xml:2: ignored: net.topology.table.file.name"]).manager.topology;
    assert_eq!(topology.script, Some(folder.path().join("racks.sh")));
}

#[test]
fn a_resized_node_needs_both_amounts() {
    let properties = [
        ("yarn.resource.dynamic.nodes", "a.b:1"),
        ("yarn.resource.dynamic.a.b:1.memory", "512"),
        ("yarn.resource.dynamic.a.b:1.vcores", "2"),
    ];
    let settings = Folder::new().site("dynamic-resources.xml", &properties).settings();
    assert_eq!(settings.manager.node_capacities, BTreeMap::from([("a.b:1".to_owned(), Resource::new(512, 2))]));
    Folder::new().site("dynamic-resources.xml", &properties[..2]).finds(&[
        "dynamic-resources.xml:2: error: yarn.resource.dynamic.nodes: yarn.resource.dynamic.a.b:1.vcores is not set",
    ]);
}
