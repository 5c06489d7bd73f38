//! Holds Heddle's message definitions to the descriptors that are compiled into Hadoop 3.5.0's jars.
//!
//! Names differ, so messages are paired by walking both sides from each method and each stand-alone message.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use heddle_compat::Bundle;
use prost::Message;
use prost::bytes::Buf;
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet};

const JARS: [&str; 4] = ["hadoop-common", "hadoop-yarn-api", "hadoop-yarn-common", "hadoop-yarn-server-common"];
const FIRST_EXTENSION: i32 = 1000;

const SERVICES: [(&str, &str); 6] = [
    ("Admin", "ResourceManagerAdministrationProtocolService"),
    ("Availability", "HAServiceProtocolService"),
    ("Client", "ApplicationClientProtocolService"),
    ("Containers", "ContainerManagementProtocolService"),
    ("Master", "ApplicationMasterProtocolService"),
    ("Tracker", "ResourceTrackerService"),
];

const STAND_ALONE: [(&str, &str); 11] = [
    ("CallHeader", "common.RpcRequestHeaderProto"),
    ("ClientTokenIdentifier", "yarn.ClientToAMTokenIdentifierProto"),
    ("ConnectionContext", "common.IpcConnectionContextProto"),
    ("ContainerTokenIdentifier", "yarn.ContainerTokenIdentifierProto"),
    ("CredentialsFile", "common.CredentialsProto"),
    ("DelegationTokenIdentifier", "yarn.YARNDelegationTokenIdentifierProto"),
    ("MasterTokenIdentifier", "yarn.AMRMTokenIdentifierProto"),
    ("MethodHeader", "common.RequestHeaderProto"),
    ("NodeTokenIdentifier", "yarn.NMTokenIdentifierProto"),
    ("ReplyHeader", "common.RpcResponseHeaderProto"),
    ("Sasl", "common.RpcSaslProto"),
];

#[test]
fn every_definition_agrees_with_hadoops() -> Result<()> {
    let ours = Schema::new(FileDescriptorSet::decode(heddle_wire::messages::DESCRIPTORS)?.file);
    let theirs = Schema::new(hadoop_descriptors()?);
    let mut pending: Vec<_> =
        STAND_ALONE.map(|(our, their)| (format!(".heddle.{our}"), format!(".hadoop.{their}"))).into();
    for (our_service, their_service) in SERVICES {
        for (method, (request, response)) in &ours.services[our_service] {
            let their =
                theirs.services[their_service].get(method).with_context(|| format!("{method} is not Hadoop's"))?;
            pending.extend([(request.clone(), their.0.clone()), (response.clone(), their.1.clone())]);
        }
    }

    let mut compared = BTreeSet::new();
    while let Some((our_name, their_name)) = pending.pop() {
        if !compared.insert((our_name.clone(), their_name.clone())) {
            continue;
        }
        let (our, their) = (&ours.messages[&our_name], &theirs.messages[&their_name]);
        for field in our.field.iter().filter(|field| field.number() < FIRST_EXTENSION) {
            let place = || format!("{our_name}.{}, against {their_name}", field.name());
            let twin = their.field.iter().find(|twin| twin.number == field.number).with_context(place)?;
            compare_fields((&ours, field), (&theirs, twin)).with_context(place)?;
            if field.r#type() == Type::Message {
                pending.push((field.type_name().to_owned(), twin.type_name().to_owned()));
            }
        }
        // Java refuses a message that lacks a required field. `Empty` also stands in for calls that are not supported.
        for twin in their.field.iter().filter(|twin| twin.label() == Label::Required && our.name() != "Empty") {
            ensure!(our.field.iter().any(|field| field.number == twin.number), "{our_name} lacks {}", twin.name());
        }
    }

    let unpaired = ours.messages.keys().filter(|name| !compared.iter().any(|(our, _)| our == *name));
    assert_eq!(unpaired.collect::<Vec<_>>(), [".heddle.MeasuredUse"], "only extensions may be unpaired");
    Ok(())
}

/// The names of the methods of one of Hadoop's services.
pub fn hadoop_methods() -> Result<impl Fn(&str) -> Vec<String>> {
    let theirs = Schema::new(hadoop_descriptors()?);
    Ok(move |service: &str| theirs.services[service].keys().cloned().collect())
}

type Field<'a> = (&'a Schema, &'a FieldDescriptorProto);

fn compare_fields((ours, our): Field, (theirs, their): Field) -> Result<()> {
    // Ours may read text as bytes, and may be optional where Hadoop's is required so as to notice its absence.
    ensure!(our.r#type == their.r#type || (our.r#type(), their.r#type()) == (Type::Bytes, Type::String), "type");
    ensure!(our.label == their.label || (our.label(), their.label()) == (Label::Optional, Label::Required), "label");
    if our.r#type() != Type::Enum {
        ensure!(our.default_value == their.default_value, "default");
        return Ok(());
    }
    let values = |schema: &Schema, field: &FieldDescriptorProto| {
        let values = &schema.enums[field.type_name()].value;
        let default = values.iter().find(|value| value.name() == field.default_value()).unwrap_or(&values[0]);
        (values.iter().map(|value| value.number()).collect::<Vec<_>>(), default.number())
    };
    ensure!(values(ours, our) == values(theirs, their), "the enumeration's values or default");
    Ok(())
}

#[derive(Default)]
struct Schema {
    messages: BTreeMap<String, DescriptorProto>,
    enums: BTreeMap<String, EnumDescriptorProto>,
    /// Each method's request and response.
    services: BTreeMap<String, BTreeMap<String, (String, String)>>,
}

impl Schema {
    fn new(files: Vec<FileDescriptorProto>) -> Self {
        let mut schema = Self::default();
        for file in &files {
            schema.add(&format!(".{}", file.package()), &file.message_type, &file.enum_type);
            for service in &file.service {
                let methods = service.method.iter().map(|method| {
                    (method.name().to_owned(), (method.input_type().to_owned(), method.output_type().to_owned()))
                });
                schema.services.insert(service.name().to_owned(), methods.collect());
            }
        }
        schema
    }

    fn add(&mut self, scope: &str, messages: &[DescriptorProto], enums: &[EnumDescriptorProto]) {
        self.enums.extend(enums.iter().map(|values| (format!("{scope}.{}", values.name()), values.clone())));
        for message in messages {
            let name = format!("{scope}.{}", message.name());
            self.add(&name, &message.nested_type, &message.enum_type);
            self.messages.insert(name, message.clone());
        }
    }
}

/// Each generated outer class holds its file's descriptor as string constants, a character for each byte.
fn hadoop_descriptors() -> Result<Vec<FileDescriptorProto>> {
    const PIECE_LENGTH: usize = 16_000;
    let mut files = Vec::new();
    for jar in JARS {
        let mut jar = zip::ZipArchive::new(File::open(Bundle::Hadoop.folder()?.join(format!("{jar}-3.5.0.jar")))?)?;
        for index in 0..jar.len() {
            let mut entry = jar.by_index(index)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            if !name.ends_with(".class") || name.contains('$') || !name.contains("/proto") {
                continue;
            }
            let mut class = Vec::new();
            entry.read_to_end(&mut class)?;
            let mut texts = text_constants(&class)?.into_iter().skip_while(|text| !begins_a_descriptor(text));
            let Some(mut descriptor) = texts.next() else { continue };
            while descriptor.len().is_multiple_of(PIECE_LENGTH) {
                descriptor.extend(texts.next().context("a descriptor is cut short")?);
            }
            files.push(FileDescriptorProto::decode(&*descriptor).context(name)?);
        }
    }
    Ok(files)
}

/// A descriptor's first field is its file's name.
fn begins_a_descriptor(text: &[u8]) -> bool {
    matches!(text, [b'\n', length, rest @ ..] if rest.get(..usize::from(*length)).is_some_and(|name| name.ends_with(b".proto")))
}

/// The strings of a class file's constant pool, for characters up to 255.
fn text_constants(class: &[u8]) -> Result<Vec<Vec<u8>>> {
    let mut pool = &class[8..];
    let (mut slots, mut texts) = (pool.get_u16() - 1, Vec::new());
    while slots > 0 {
        let (length, width) = match pool.get_u8() {
            1 => {
                let length = usize::from(pool.get_u16());
                let mut text = &pool[..length];
                let characters = std::iter::from_fn(|| match text.try_get_u8().ok()? {
                    lead @ 0xc0.. => Some(lead << 6 | text.try_get_u8().ok()? & 0x3f),
                    ascii => Some(ascii),
                });
                texts.push(characters.collect());
                (length, 1)
            }
            7 | 8 | 16 => (2, 1),
            15 => (3, 1),
            3 | 4 | 9..=12 | 17 | 18 => (4, 1),
            5 | 6 => (8, 2),
            other => bail!("unknown kind of constant {other}"),
        };
        pool.advance(length);
        slots -= width;
    }
    Ok(texts)
}
