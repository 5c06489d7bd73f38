use std::process::Command;
use std::sync::LazyLock;

use proptest::prelude::*;
use regex::Regex;

use super::*;

/// What the script prints. Where the shortcut applies, it must print the same.
fn output(environment: &[(&str, &str)], command: &str) -> String {
    let owned = |pairs: &[(&str, &str)]| -> Vec<_> {
        pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
    };
    let script = Script {
        inherited: &owned(&[("PATH", "/usr/bin:/bin"), ("TZ", "UTC")]),
        imposed: &owned(&[("USER", "o'hara $(echo no)")]),
        environment: &owned(environment).into_iter().collect(),
        commands: &[command.to_owned()],
        log_folder: "/logs",
    };
    let run = |environment: Vec<(String, String)>, text: String| {
        let output = Command::new(SHELL).env_clear().envs(environment).args(["-c", &text]).output().unwrap();
        (String::from_utf8(output.stdout).unwrap(), output.status)
    };
    let by_script = run(Vec::new(), script.text());
    if let Some(evaluated) = script.evaluate() {
        assert_eq!(run(evaluated.environment, evaluated.command), by_script);
    }
    by_script.0
}

#[test]
fn the_shortcut_takes_a_usual_launch_and_leaves_the_rest_to_bash() {
    let is_taken = |name: &str, value: &str| {
        let environment = &[(name.to_owned(), value.to_owned())].into();
        let commands = &[r#"java -Dtmp={{PWD}}/tmp '\$x \"y\"' 1> <LOG_DIR>/stdout"#.to_owned()];
        let imposed = &[("PWD".to_owned(), "/work".to_owned())];
        Script { inherited: &[], imposed, environment, commands, log_folder: "/logs" }.evaluate().is_some()
    };
    assert!(is_taken("CLASSPATH", "{{PWD}}<CPS>$PWD/*"));
    for (name, value) in
        [("A", "$(id)"), ("A", "$RANDOM"), ("A", "$JVM_PID"), ("A", "${PWD:-x}"), ("UID", "0"), ("a.b", "")]
    {
        assert!(!is_taken(name, value), "{name}={value}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn the_shortcut_agrees_with_bash(
        value in r#"(\$TZ|\$\{USER\}|\\\$\.|\\[\\"`n!\n]|[ 'é!*_\n]){0,5}"#,
        words in r#"(\$A|\$\{A\}x|\\\$A|\\\\|\\"x y\\"|'\$B'|[ !~]){0,5}"#,
    ) {
        output(&[("A", &value), ("B", "$A$A")], &format!("printenv A B SHLVL; printf '[%s]' {}", words.replace("$A", "$TZ")));
    }
}

#[test]
fn variables_are_set_in_order_of_need_and_the_node_has_the_last_word() {
    let environment = [("A", "{{B}}<CPS>$C"), ("B", "${C}b"), ("C", "c"), ("PATH", "$PATH:/x"), ("USER", "root")];
    let printed = output(&environment, "printenv A PATH TZ USER");
    assert_eq!(printed, "cb:c\n/usr/bin:/bin:/x\nUTC\no'hara $(echo no)\n");
}

#[test]
fn arguments_quoted_as_spark_quotes_them_arrive_intact() {
    let command = r#"printf '%s|' 'a b' '\$HOME' 'q\"x' '{\"a\":{\"b\":1}}' {{TZ}} <LOG_DIR>/stdout \$TZ '$TZ'"#;
    assert_eq!(output(&[], command), r#"a b|$HOME|q"x|{"a":{"b":1}}|UTC|/logs/stdout|UTC|UTC|"#);
}

#[test]
fn the_command_runs_without_the_scripts_own_options() {
    assert_eq!(output(&[], r"false; test $JVM_PID = \$\$ && echo reached"), "reached\n");
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn only_a_paired_name_is_expanded(text in r#"(\{\{|\}\}|[{}a1_ "é<$]){0,12}"#) {
        static PAIRED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{([a_][a1_]*)\}\}").unwrap());
        prop_assert_eq!(expand(&text, ""), PAIRED.replace_all(&text, "$${$1}"));
    }

    #[test]
    fn every_variable_is_exported_once_whatever_the_cycles(
        variables in prop::collection::btree_map("[A-E]", r"(\$\{?[A-F]\}?){0,3}", 0..5),
    ) {
        let mut order = in_order_of_need(&variables.iter().map(|(name, value)| (&**name, value.clone())).collect());
        order.sort_unstable();
        prop_assert!(order.into_iter().eq(variables.keys()));
    }
}
