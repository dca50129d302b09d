//! Owns safe XML parsing: the limits, and errors that name a line. It never fetches a DTD or an external entity.

use roxmltree::{Document, Node, ParsingOptions};

use crate::error::Error;
use crate::source::{MAX_FILE_BYTES, MAX_FILE_MIB, Source};

const MAX_NESTING: usize = 32;
const MAX_NODES: u32 = 2_000_000;
const MAX_ENTITIES: usize = 64;

pub(crate) fn parse(source: &Source) -> Result<Document<'_>, Error> {
    check_entities(source)?;
    let options = ParsingOptions { allow_dtd: true, nodes_limit: MAX_NODES, entity_resolver: None };
    let document = Document::parse_with_options(&source.text, options).map_err(|error| explain(source, &error))?;
    // A node's ancestors begin with itself and end with the document.
    let too_deep = |node: &Node| node.is_element() && node.ancestors().nth(MAX_NESTING + 1).is_some();
    if let Some(node) = document.descendants().find(too_deep) {
        let cause = format!("elements are nested more than {MAX_NESTING} deep");
        return Err(Error::at(source.origin(node.range().start), cause));
    }
    Ok(document)
}

/// All the text inside an element, CDATA included and comments left out.
pub(crate) fn text(element: Node) -> String {
    element.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect()
}

/// Whether `node` is the element `name`. Like Hadoop, this takes no notice of namespaces.
pub(crate) fn is_named(node: Node, name: &str) -> bool {
    node.is_element() && node.tag_name().name() == name
}

/// Bounds the text that entities expand to. The parser bounds their nesting, but not their size times their uses.
fn check_entities(source: &Source) -> Result<(), Error> {
    let text = &source.text;
    let Some(doctype) = text.find("<!DOCTYPE") else { return Ok(()) };
    let references = text.matches('&').count();
    for (earlier, (offset, _)) in text[doctype..].match_indices("<!ENTITY").enumerate() {
        let start = doctype + offset;
        let value = first_literal(&text[start..]).unwrap_or_default();
        let cause = if earlier == MAX_ENTITIES {
            format!("the DOCTYPE declares more than {MAX_ENTITIES} entities")
        } else if value.split('&').skip(1).any(|reference| !is_one_character(reference)) {
            "an entity may not refer to another; use ${key} variables".to_owned()
        } else if value.len().saturating_mul(references) > MAX_FILE_BYTES {
            format!("entities could expand to more than {MAX_FILE_MIB} MiB")
        } else {
            continue;
        };
        return Err(Error::at(source.origin(start), cause));
    }
    Ok(())
}

fn first_literal(text: &str) -> Option<&str> {
    let (quote, rest) = text[text.find(['"', '\''])?..].split_at(1);
    rest.split(quote).next()
}

fn is_one_character(reference: &str) -> bool {
    ["#", "amp;", "lt;", "gt;", "quot;", "apos;"].iter().any(|start| reference.starts_with(start))
}

fn explain(source: &Source, error: &roxmltree::Error) -> Error {
    use roxmltree::Error::*;
    let advice = match error {
        NodesLimitReached => return Error::in_file(&source.path, format!("more than {MAX_NODES} XML nodes")),
        NoRootNode if source.text.trim().is_empty() => return Error::in_file(&source.path, "the XML file is empty"),
        UnknownEntityReference(..) => "; write & as &amp;, and use xi:include in place of an external entity",
        MalformedEntityReference(_) => "; write & as &amp;",
        UnexpectedDeclaration(_) => "; nothing may come before <?xml, not even a blank line",
        _ => "",
    };
    let origin = match error {
        UnclosedRootNode | UnexpectedEndOfStream => source.origin(source.text.trim_end().len()),
        _ => source.line(error.pos().row),
    };
    Error::at(origin, format!("malformed XML: {error}{advice}"))
}
