//! Compiles the message definitions, and lists each service's methods for the `protocol!` macro.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;
use prost_types::DescriptorProto;
use prost_types::field_descriptor_proto::Type;

/// Their handlers answer with bytes: see `src/direct.rs`.
const WRITTEN_DIRECTLY: [&str; 2] = ["AllocateResponse", "ApplicationsResponse"];

struct MethodLists;

impl prost_build::ServiceGenerator for MethodLists {
    fn generate(&mut self, service: prost_build::Service, _: &mut String) {
        let methods: String = service
            .methods
            .iter()
            .map(|method| {
                let prost_build::Method { name, proto_name, input_type, output_type, .. } = method;
                let answer = match WRITTEN_DIRECTLY.contains(&output_type.as_str()) {
                    true => "crate::Written".to_owned(),
                    false => format!("messages::{output_type}"),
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

/// Leaves containers' statuses to `src/convert/status.rs`, which finds those of a heartbeat in its `NodeStatus`'s bytes.
fn keep_statuses_encoded(message: &mut DescriptorProto) {
    let name = message.name().to_owned();
    message.field.retain(|field| (&*name, field.name()) != ("NodeStatus", "containers"));
    for field in &mut message.field {
        if field.type_name() == ".heddle.ContainerStatus" || (&*name, field.name()) == ("HeartbeatRequest", "status") {
            field.set_type(Type::Bytes);
            field.type_name = None;
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut files = fs::read_dir("proto")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let mut descriptors = protox::compile(files, ["proto"])?;
    fs::write(output("descriptors.bin"), descriptors.encode_to_vec())?;
    descriptors.file.iter_mut().flat_map(|file| &mut file.message_type).for_each(keep_statuses_encoded);
    prost_build::Config::new()
        .bytes(["."])
        .skip_debug([".heddle.Token", ".heddle.MasterKey"])
        .service_generator(Box::new(MethodLists))
        .compile_fds(descriptors)?;
    Ok(())
}
