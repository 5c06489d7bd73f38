//! `heddle run`.

mod output;
mod session;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use heddle_api::service::Services;
use heddle_model::Resource;
use heddle_model::service::{MOST_INSTANCES, RunRequest};

use self::output::Style;

/// Passed on from the caller, so that the command is found and prints as it would here. No secret is among them.
const INHERITED: [&str; 4] = ["PATH", "LANG", "LC_ALL", "TZ"];
const LONGEST_NAME: usize = 80;

#[derive(Debug, clap::Args)]
pub struct Run {
    /// How many containers run the command. Each has its number, from 0, in $HEDDLE_INDEX
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_INSTANCES)))]
    count: u32,
    /// Start all containers together or none. Each has all their hosts in $HEDDLE_HOSTS
    #[arg(long)]
    gang: bool,
    /// How long a gang may wait for room [default: 600]
    #[arg(long, value_name = "SECONDS", requires = "gang")]
    gang_timeout: Option<u32>,
    /// Each container's memory, in megabytes or such as 2g [default: the cluster's minimum allocation]
    #[arg(long, short, value_parser = megabytes)]
    memory: Option<u64>,
    /// Each container's virtual cores
    #[arg(long, visible_alias = "vcores", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    cpus: u32,
    /// Another resource for each container, such as yarn.io/gpu=1
    #[arg(long, value_name = "TYPE=AMOUNT", value_parser = amount)]
    resource: Vec<(String, u64)>,
    #[arg(long, short)]
    queue: Option<String>,
    /// Run on the nodes with this label
    #[arg(long, value_name = "LABEL")]
    partition: Option<String>,
    /// The application's name [default: the command]
    #[arg(long)]
    name: Option<String>,
    /// Set a variable, or with no value pass on yours
    #[arg(long, short, value_name = "NAME[=VALUE]", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Begin each line of output with its container's number
    #[arg(long)]
    prefix: bool,
    /// The command and its arguments, which no shell reads
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<String>,
}

impl Run {
    pub fn run(self, services: &Services) -> Result<ExitCode> {
        let inherited = INHERITED.into_iter().filter_map(|name| variable(name).ok());
        let size = Resource::new(self.memory.unwrap_or(0), self.cpus.into());
        let style = match self.count {
            _ if self.prefix => Style::Prefixed,
            1 => Style::Raw,
            _ => Style::WholeLines,
        };
        let request = RunRequest {
            name: self.name.unwrap_or_else(|| self.command.join(" ").chars().take(LONGEST_NAME).collect()),
            arguments: self.command,
            environment: inherited.chain(self.env).collect(),
            working_folder: std::env::current_dir().ok().and_then(|folder| folder.into_os_string().into_string().ok()),
            count: self.count,
            size: self.resource.iter().fold(size, |size, (name, amount)| size.with(name, *amount)),
            queue: self.queue,
            partition: self.partition,
            is_gang: self.gang,
            gang_timeout: self.gang_timeout.map(|seconds| Duration::from_secs(seconds.into())),
        };
        session::run(services, &request, style)
    }
}

fn megabytes(text: &str) -> Result<u64, String> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor = match unit {
        "" | "m" | "mb" | "mi" | "mib" => Some(1.0),
        "g" | "gb" | "gi" | "gib" => Some(1024.0),
        _ => None,
    };
    let amount = factor.zip(number.trim().parse::<f64>().ok()).map(|(factor, number)| (factor * number).ceil() as u64);
    amount.filter(|&amount| amount > 0).ok_or_else(|| "expected an amount such as 512, 512m or 1.5g".to_owned())
}

fn amount(text: &str) -> Result<(String, u64), String> {
    let (name, amount) = super::assignment(text)?;
    Ok((name, amount.parse().map_err(|_| format!("{amount:?} is not a whole number"))?))
}

fn variable(text: &str) -> Result<(String, String), String> {
    super::assignment(text).or_else(|_| Ok((text.to_owned(), std::env::var(text).map_err(|error| error.to_string())?)))
}
