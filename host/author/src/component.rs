//! Turns what a compiler gives into a component that the host can load, and reads what one says of itself.

use std::fs;
use std::path::Path;

use anyhow::Context;
use wasi_preview1_component_adapter_provider::WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER;
use wasmparser::{ComponentDefinedType, ComponentType, Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};

use crate::embedded;

/// For a core module that does not say which world it implements. It replaces the file.
pub fn encode_with_world(file: &Path, world: &str) -> anyhow::Result<()> {
    let ((resolve, package), mut module) = (embedded::wit()?, fs::read(file)?);
    let world = resolve.select_world(&[package], Some(world))?;
    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    encode(&module, file)
}

pub fn encode(module: &[u8], out: &Path) -> anyhow::Result<()> {
    let component = (ComponentEncoder::default().validate(true).module(module))
        .and_then(|encoder| encoder.adapter("wasi_snapshot_preview1", WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER))
        .and_then(|mut encoder| encoder.encode());
    Ok(fs::write(out, component.context("what the compiler made is not a plugin of this kind")?)?)
}

/// Makes each handle that an exported function takes a borrowed one. Those of imports are declared within the types of
/// their instances, and so are not met here.
pub fn with_borrowed_parameters(component: &[u8]) -> anyhow::Result<Vec<u8>> {
    const BORROW: u8 = 0x68;
    let mut changed = component.to_vec();
    for payload in Parser::new(0).parse_all(component) {
        let Payload::ComponentTypeSection(types) = payload? else { continue };
        for entry in types.into_iter_with_offsets() {
            if let (offset, ComponentType::Defined(ComponentDefinedType::Own(_))) = entry? {
                changed[offset] = BORROW;
            }
        }
    }
    Ok(changed)
}

pub fn append_section(component: &mut Vec<u8>, name: &str, content: &[u8]) {
    const CUSTOM: u8 = 0;
    let payload = [&leb128(name.len()), name.as_bytes(), content].concat();
    component.push(CUSTOM);
    component.extend(leb128(payload.len()));
    component.extend(payload);
}

fn leb128(mut number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// What can be told of a component without compiling it. Nothing is taken from the modules and components within it.
#[derive(Default)]
pub struct Outline<'a> {
    pub imports: Vec<&'a str>,
    pub exports: Vec<&'a str>,
    sections: Vec<(&'a str, &'a [u8])>,
}

impl<'a> Outline<'a> {
    pub fn of(component: &'a [u8]) -> anyhow::Result<Outline<'a>> {
        let (mut outline, mut depth) = (Outline::default(), 0);
        for payload in Parser::new(0).parse_all(component) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                _ if depth > 1 => {}
                Payload::CustomSection(section) => outline.sections.push((section.name(), section.data())),
                Payload::ComponentImportSection(imports) => {
                    for import in imports {
                        outline.imports.push(import?.name.name);
                    }
                }
                Payload::ComponentExportSection(exports) => {
                    for export in exports {
                        outline.exports.push(export?.name.name);
                    }
                }
                _ => {}
            }
        }
        Ok(outline)
    }

    /// The last custom section of this name.
    pub(crate) fn section(&self, name: &str) -> Option<&'a [u8]> {
        self.sections.iter().rfind(|(own, _)| *own == name).map(|(_, content)| *content)
    }

    pub(crate) fn is_scheduler(&self) -> bool {
        self.exports.iter().any(|name| name.starts_with("heddle:plugin/scheduler@"))
    }
}
