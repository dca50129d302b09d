//! Owns SASL's GSSAPI mechanism (RFC 4752), with no signing or encryption after the handshake.

use heddle_security::{Context, Principal};

use crate::Exception;
use crate::wire::response_header::Code;
use crate::wire::sasl::Offer;

pub const METHOD: &str = "KERBEROS";

/// The first of four bytes, whose others give a buffer's size that only the other layers need.
const NO_SECURITY_LAYER: u8 = 1;

pub fn offer(own: &Principal) -> Offer {
    let (protocol, server_id) = (Some(own.name.clone()), Some(own.instance.clone().unwrap_or_default()));
    Offer { method: METHOD.into(), mechanism: "GSSAPI".into(), protocol, server_id, challenge: None }
}

/// The library reads files and may call the KDC.
pub async fn blocking<R: Send + 'static>(
    work: impl FnOnce() -> Result<R, String> + Send + 'static,
) -> Result<R, Exception> {
    let outcome = tokio::task::spawn_blocking(work).await.unwrap_or_else(|panic| Err(panic.to_string()));
    outcome.map_err(failure)
}

fn failure(cause: String) -> Exception {
    Exception::new("javax.security.sasl.SaslException", format!("Kerberos: {cause}")).with_code(Code::FatalUnauthorized)
}

/// Takes what the peer sent, and gives what to send to it.
pub async fn step(mut context: Context, received: Vec<u8>) -> Result<(Context, Vec<u8>), Exception> {
    blocking(move || context.step(&received).map(|reply| (context, reply))).await
}

/// What each side sends last: the layers that it offers, or the one that it picks.
pub fn layers(context: &mut Context) -> Result<Vec<u8>, Exception> {
    context.wrap(&[NO_SECURITY_LAYER, 0, 0, 0]).map_err(failure)
}

pub fn check_layers(context: &mut Context, wrapped: &[u8]) -> Result<(), Exception> {
    match context.open(wrapped).map_err(failure)?[..] {
        [layers, _, _, _, ..] if layers & NO_SECURITY_LAYER != 0 => Ok(()),
        _ => Err(failure("the peer's hadoop.rpc.protection lacks `authentication`, the only level here".into())),
    }
}
