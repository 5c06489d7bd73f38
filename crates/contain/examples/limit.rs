// Runs a shell command, and all that it starts, within a memory limit:
// cargo run -p heddle-contain --example limit -- 64 'setsid tail /dev/zero & sleep 60'

use heddle_contain::{Launch, Options, Supervisor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    heddle_contain::serve_keepers_if_asked();

    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [megabytes, script] = arguments.as_slice() else { return Err("usage: limit MEGABYTES SCRIPT".into()) };

    let supervisor = Supervisor::new(&Options::default())?;
    println!("{}", supervisor.abilities());

    let records = tempfile::tempdir()?;
    let mut launch = Launch::new("/bin/sh", records.path());
    launch.arguments = vec!["-c".to_owned(), script.clone()];
    launch.limits.memory_bytes = Some(megabytes.parse::<u64>()? << 20);

    let end = supervisor.start(&launch)?.wait();
    println!("{end:#?}");
    Ok(())
}
