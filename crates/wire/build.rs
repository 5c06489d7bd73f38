//! Compiles the message definitions, and lists each service's methods for the `protocol!` macro.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

struct MethodLists;

impl prost_build::ServiceGenerator for MethodLists {
    fn generate(&mut self, service: prost_build::Service, _: &mut String) {
        let methods: String = service
            .methods
            .iter()
            .map(|method| {
                format!("{} = {:?}({}) -> {};\n", method.name, method.proto_name, method.input_type, method.output_type)
            })
            .collect();
        fs::write(output(&format!("{}.rs", service.name)), format!("protocol! {{\n{methods}}}\n"))
            .expect("the build folder is writable");
    }
}

fn output(name: &str) -> PathBuf {
    PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join(name)
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut files = fs::read_dir("proto")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["proto"])?;
    fs::write(output("descriptors.bin"), descriptors.encode_to_vec())?;
    prost_build::Config::new()
        .bytes(["."])
        .skip_debug([".heddle.Token", ".heddle.MasterKey"])
        .service_generator(Box::new(MethodLists))
        .compile_fds(descriptors)?;
    Ok(())
}
