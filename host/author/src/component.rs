//! Turns what a compiler gives into a component that the host can load.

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
