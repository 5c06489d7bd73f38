//! Each of Heddle's daemons under Kerberos, with the stock other one.

use super::*;

#[test]
fn either_daemon_works_with_the_stock_other_under_privacy() -> Result<()> {
    for (manager, node) in [(Product::Heddle, Product::Stock), (Product::Stock, Product::Heddle)] {
        let mut cluster = Plan::new(manager).nodes(0).add_node(node, |site| site).prepare()?;
        let _kdc = Kdc::start(&mut cluster, "privacy")?;
        cluster.restart_stopped()?;
        if manager == Product::Heddle {
            let (id, _) = submit(&cluster, "exit 42", &[], true)?;
            wait_until("the master to run", || Ok(application(&cluster, &id)?["state"] == "FAILED"))?;
            let diagnostics = application(&cluster, &id)?["diagnostics"].to_string();
            assert!(diagnostics.contains("exitCode: 42"), "{diagnostics}");
        }
    }
    Ok(())
}
