//! One job's side of the shuffle, without a JVM: it writes maps' output on a node, and fetches it as a reducer would.

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use heddle_model::{ApplicationId, LaunchSpec, Secret};
use heddle_wire::token::Key;

use crate::{Node, PATIENCE, Port};

/// An identifier, the password, a kind and no service, each after its length.
const JOB_TOKEN: &[u8] = b"\x02id\x06secret\x0dmapreduce.job\x00";

pub struct Reducer<'a> {
    job: String,
    output: PathBuf,
    shuffle: &'a Port,
    agent: ureq::Agent,
}

impl<'a> Reducer<'a> {
    pub fn new(node: &Node, shuffle: &'a Port, user: &str, application: ApplicationId) -> Self {
        let output = node.local_folder().join(format!("usercache/{user}/appcache/{application}/output"));
        let agent = ureq::Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE)).build().new_agent();
        Self { job: application.to_string().replace("application", "job"), output, shuffle, agent }
    }

    /// A launch that tells its node the job's key.
    pub fn launch(command: &str) -> LaunchSpec {
        let service_data = [("mapreduce_shuffle".to_owned(), Secret(JOB_TOKEN.into()))].into();
        LaunchSpec { commands: vec![command.to_owned()], service_data, ..LaunchSpec::default() }
    }

    /// Writes the output of map number `map`, which is `part` for each reduce.
    pub fn write_map(&self, map: usize, reduces: usize, part: &[u8]) -> Result<()> {
        let folder = self.output.join(self.attempt(map));
        let places = (0..reduces).flat_map(|reduce| [reduce * part.len(), part.len(), part.len()]);
        let mut index: Vec<u8> = places.flat_map(|number| (number as u64).to_be_bytes()).collect();
        index.extend(u64::from(crc32fast::hash(&index)).to_be_bytes());
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("file.out.index"), index)?;
        Ok(fs::write(folder.join("file.out"), part.repeat(reduces))?)
    }

    /// One reduce's parts of these maps, each after a short header.
    pub fn fetch(&self, maps: impl IntoIterator<Item = usize>, reduce: usize) -> Result<impl Read> {
        let maps: Vec<_> = maps.into_iter().map(|map| self.attempt(map)).collect();
        let target = format!("/mapOutput?job={}&reduce={reduce}&map={}", self.job, maps.join(","));
        let signature = Key::new(0, b"secret").sign(format!("{}{target}", self.shuffle.number()).as_bytes());
        let request = self.agent.get(format!("http://{}{target}", self.shuffle));
        let request = request.header("UrlHash", STANDARD.encode(signature.as_bytes()));
        Ok(request.header("name", "mapreduce").header("version", "1.0.0").call()?.into_body().into_reader())
    }

    fn attempt(&self, map: usize) -> String {
        format!("{}_m_{map:06}_0", self.job.replace("job", "attempt"))
    }
}
