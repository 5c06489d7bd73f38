//! XML, includes, layering and limits.

use heddle_config::{Daemons, site_file_text};

use crate::Folder;

const ATTEMPTS: &str = "yarn.resourcemanager.am.max-attempts";

fn property(value: &str) -> String {
    format!("<property><name>{ATTEMPTS}</name><value>{value}</value></property>")
}

fn holding(body: &str) -> String {
    format!("<configuration xmlns:xi=\"http://www.w3.org/2001/XInclude\">\n{body}\n</configuration>\n")
}

fn yarn_site(body: &str) -> Folder {
    Folder::new().file("yarn-site.xml", holding(body))
}

#[test]
fn a_site_file_may_hold_only_an_include() {
    let folder = yarn_site(r#"<xi:include href="parts/outer.xml"/>"#)
        .file("parts/outer.xml", holding(r#"<xi:include href="inner.xml"/>"#))
        .file("parts/inner.xml", property("5"));
    let settings = folder.settings();
    assert_eq!(settings.manager.max_attempts, 5);
    assert!(settings.origin(ATTEMPTS).ends_with("parts/inner.xml:1"));
}

#[test]
fn a_missing_include_is_an_error_unless_it_has_a_fallback() {
    yarn_site(r#"<xi:include href="gone.xml"/>"#)
        .finds(&["yarn-site.xml:2: error: cannot include `gone.xml`: gone.xml: No such file"]);
    let guarded = format!(r#"<xi:include href="gone.xml"><xi:fallback>{}</xi:fallback></xi:include>"#, property("6"));
    assert_eq!(yarn_site(&guarded).settings().manager.max_attempts, 6);
    assert_eq!(yarn_site(&guarded).site("gone.xml", &[(ATTEMPTS, "7")]).settings().manager.max_attempts, 7);
}

#[test]
fn includes_are_local_and_finite() {
    yarn_site(r#"<xi:include href="http://127.0.0.1:1/a.xml"/>"#)
        .finds(&["yarn-site.xml:2: error: cannot include `http://127.0.0.1:1/a.xml`: only local files"]);
    yarn_site(r#"<xi:include href="./yarn-site.xml"/>"#)
        .finds(&["yarn-site.xml:2: error: cannot include `./yarn-site.xml`: it includes itself"]);
    let mut folder = yarn_site(r#"<xi:include href="0.xml"/>"#).site("12.xml", &[]);
    for level in 0..12 {
        folder = folder
            .file(&format!("{level}.xml"), holding(&format!(r#"<xi:include href="{}.xml"/>"#, level + 1).repeat(8)));
    }
    assert!(folder.findings()[0].contains("the limit is 1000 includes"));
}

#[test]
fn every_way_of_writing_a_property_means_the_same() {
    let plain = holding(&property("9"));
    let utf16: Vec<_> = "\u{feff}".encode_utf16().chain(plain.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let texts = [
        holding(&format!(r#"<property name="{ATTEMPTS}" value="9"/>"#)),
        holding(&format!("<property><value>\n 9\n</value><name>\n {ATTEMPTS}\n</name><source>x</source></property>")),
        holding(&property("<![CDATA[9]]>")),
        holding(&property("0<!-- was 3 -->9")),
        holding(&format!(
            "<property><name>{ATTEMPTS}</name><value>9</value><depends-on>{}</depends-on></property>",
            property("1")
        )),
        format!("<!DOCTYPE configuration [<!ENTITY nine \"9\">]>{}", holding(&property("&nine;"))),
        format!("\u{feff}<?xml version=\"1.0\"?>\r\n<?xml-stylesheet href=\"a.xsl\"?>{}", plain.replace('\n', "\r\n")),
        format!("<!-- {} -->{plain}", "<queue-path>".repeat(100)),
    ];
    let latin1 = [b"<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><!-- caf\xe9 -->", plain.as_bytes()].concat();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16, latin1]) {
        assert_eq!(Folder::new().file("yarn-site.xml", bytes).settings().manager.max_attempts, 9);
    }
}

#[test]
fn a_value_in_another_encoding_is_refused() {
    let text = b"<configuration><property><name>yarn.admin.acl</name><value>ren\xe9</value></property></configuration>";
    Folder::new()
        .file("yarn-site.xml", text)
        .finds(&["yarn-site.xml:1: error: yarn.admin.acl: its value is not valid UTF-8"]);
}

#[test]
fn broken_files_are_refused_with_their_line_and_nothing_else() {
    yarn_site("<property>\n<name>a</nome>").finds(&["yarn-site.xml:3: error: not well-formed XML"]);
    yarn_site("<property>\r\r\n<name>a</nome>").finds(&["yarn-site.xml:4: error: not well-formed XML"]);
    yarn_site(&"<a>".repeat(100_000)).finds(&["yarn-site.xml:2: error: elements are nested deeper than the limit"]);
    Folder::new()
        .file("yarn-site.xml", "<configuration>\n\n<property>")
        .finds(&["yarn-site.xml:3: error: the file ends too early"]);
    Folder::new().file("yarn-site.xml", "").finds(&["yarn-site.xml:1: error: not well-formed XML"]);
    Folder::new()
        .file("yarn-site.xml", vec![b' '; 33 << 20])
        .finds(&["yarn-site.xml: error: cannot read it: it is larger than"]);

    let folder = Folder::new().file("capacity-scheduler.xml", "<allocations/>");
    folder.finds(&["capacity-scheduler.xml:1: error: the top element is <allocations>"]);
    assert_eq!(folder.load().refusals(Daemons::Node).count(), 0);
}

#[test]
fn a_dangling_link_is_not_taken_for_an_absent_file() {
    let folder = Folder::new();
    std::os::unix::fs::symlink("gone", folder.path().join("capacity-scheduler.xml")).unwrap();
    folder.finds(&["capacity-scheduler.xml: error: cannot read it"]);
}

#[test]
fn later_files_win_unless_a_value_is_final() {
    let folder = Folder::yarn(&[(ATTEMPTS, "4")]).site("core-site.xml", &[(ATTEMPTS, "3")]);
    assert_eq!(folder.settings().manager.max_attempts, 4);

    let locked = site_file_text([(ATTEMPTS, "3")]).replace("</value>", "</value><final>true</final>");
    let expected = format!("yarn-site.xml:2: warning: {ATTEMPTS}: it is marked final at core-site.xml:2");
    assert_eq!(folder.file("core-site.xml", locked).finds(&[&expected]).manager.max_attempts, 3);
}

#[test]
fn an_empty_value_sets_nothing() {
    let folder = Folder::yarn(&[(ATTEMPTS, "")]).site("core-site.xml", &[(ATTEMPTS, "3")]);
    assert_eq!(folder.settings().manager.max_attempts, 3);
    assert_eq!(Folder::yarn(&[(ATTEMPTS, " ")]).settings().manager.max_attempts, 2);
}

#[test]
fn what_hadoop_passes_over_in_silence_is_pointed_out() {
    Folder::yarn(&[(ATTEMPTS, "3"), (ATTEMPTS, "4")])
        .finds(&[&format!("yarn-site.xml:3: warning: {ATTEMPTS}: this replaces another value at yarn-site.xml:2")]);
    yarn_site("<proprety><name>a</name></proprety>")
        .finds(&["yarn-site.xml:2: warning: <proprety> is not a <property>"]);
    yarn_site("<property><value>1</value></property>")
        .finds(&["yarn-site.xml:2: warning: this <property> has no <name>"]);
    let misplaced = Folder::new().site("mapred-site.xml", &[(ATTEMPTS, "3")]);
    assert_eq!(misplaced.finds(&["mapred-site.xml:2: warning: yarn.resourcemanager.am"]).manager.max_attempts, 2);
}

#[test]
fn findings_cannot_drive_a_terminal() {
    let findings = Folder::yarn(&[(ATTEMPTS, "1\u{9b}2J\n3")]).findings();
    assert!(findings[0].ends_with(r"found `1\u{9b}2J\n3`"), "{findings:?}");
}
