//! Compiles the message definitions, and lists each service's methods for the `protocol!` macro.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

/// Its handler answers with bytes: see `src/direct.rs`.
const WRITTEN_DIRECTLY: &str = "AllocateResponse";
/// Fields of this type are generated as bytes, which `src/convert/status.rs` reads and writes.
const KEPT_ENCODED: &str = ".heddle.ContainerStatus";

struct MethodLists;

impl prost_build::ServiceGenerator for MethodLists {
    fn generate(&mut self, service: prost_build::Service, _: &mut String) {
        let methods: String = service
            .methods
            .iter()
            .map(|method| {
                let prost_build::Method { name, proto_name, input_type, output_type, .. } = method;
                let answer = match output_type.as_str() {
                    WRITTEN_DIRECTLY => "crate::Written".to_owned(),
                    _ => format!("messages::{output_type}"),
                };
                format!("{name} = {proto_name:?}({input_type}) -> {output_type} as {answer};\n")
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
    let mut descriptors = protox::compile(files, ["proto"])?;
    fs::write(output("descriptors.bin"), descriptors.encode_to_vec())?;
    let messages = descriptors.file.iter_mut().flat_map(|file| &mut file.message_type);
    for field in messages.flat_map(|message| &mut message.field).filter(|field| field.type_name() == KEPT_ENCODED) {
        field.set_type(prost_types::field_descriptor_proto::Type::Bytes);
        field.type_name = None;
    }
    prost_build::Config::new()
        .bytes(["."])
        .skip_debug([".heddle.Token", ".heddle.MasterKey"])
        .service_generator(Box::new(MethodLists))
        .compile_fds(descriptors)?;
    Ok(())
}
