//! Owns Hadoop's token file: the `Credentials` that a launch carries, and that a container finds at
//! `HADOOP_TOKEN_FILE_LOCATION`. It reads both of Hadoop's formats, and writes the older, which every version reads.

use std::collections::BTreeMap;

use heddle_proto::v1;
use prost::Message;

const MAGIC: &[u8] = b"HDTS";
const WRITABLE: u8 = 0;
const PROTOBUF: u8 = 1;
const MASTER_KIND: &str = "YARN_AM_RM_TOKEN";

/// Tokens and secret keys, each by its alias.
#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    pub tokens: BTreeMap<String, NamedToken>,
    pub secrets: BTreeMap<String, Vec<u8>>,
}

/// `TokenProto`.
#[derive(Clone, PartialEq, Message)]
pub struct NamedToken {
    #[prost(bytes, required, tag = 1)]
    pub identifier: Vec<u8>,
    #[prost(bytes, required, tag = 2)]
    pub password: Vec<u8>,
    #[prost(string, required, tag = 3)]
    pub kind: String,
    #[prost(string, required, tag = 4)]
    pub service: String,
}

/// `CredentialsProto`.
#[derive(Message)]
struct Stored {
    #[prost(message, repeated, tag = 1)]
    tokens: Vec<StoredEntry>,
    #[prost(message, repeated, tag = 2)]
    secrets: Vec<StoredEntry>,
}

#[derive(Message)]
struct StoredEntry {
    #[prost(string, required, tag = 1)]
    alias: String,
    #[prost(message, optional, tag = 2)]
    token: Option<NamedToken>,
    #[prost(bytes, tag = 3)]
    secret: Vec<u8>,
}

impl NamedToken {
    /// For one of HDFS's delegation tokens: who may renew it, and the time past which no one can.
    pub fn renewal(&self) -> Option<(String, u64)> {
        let mut identifier =
            Reader(self.identifier.strip_prefix(&[0]).filter(|_| self.kind == "HDFS_DELEGATION_TOKEN")?);
        let [_owner, renewer, _real_user] = [identifier.text()?, identifier.text()?, identifier.text()?];
        let [_issued, latest] = [identifier.length()?, identifier.length()?];
        Some((renewer, latest as u64))
    }

    /// A lone token, as Hadoop's `Token.write` leaves it.
    pub fn read(bytes: &[u8]) -> Option<NamedToken> {
        Reader(bytes).token()
    }
}

impl Credentials {
    /// No bytes are no credentials. `None` if they are not a whole token file.
    pub fn decode(bytes: &[u8]) -> Option<Credentials> {
        if bytes.is_empty() {
            return Some(Credentials::default());
        }
        match bytes.strip_prefix(MAGIC)?.split_first()? {
            (&WRITABLE, rest) => Reader(rest).credentials(),
            (&PROTOBUF, rest) => {
                let Stored { tokens, secrets } = Stored::decode_length_delimited(rest).ok()?;
                Some(Credentials {
                    tokens: tokens.into_iter().map(|entry| Some((entry.alias, entry.token?))).collect::<Option<_>>()?,
                    secrets: secrets.into_iter().map(|entry| (entry.alias, entry.secret)).collect(),
                })
            }
            _ => None,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = [MAGIC, &[WRITABLE]].concat();
        write_length(&mut out, self.tokens.len());
        for (alias, NamedToken { identifier, password, kind, service }) in &self.tokens {
            write_fields(&mut out, &[alias.as_bytes(), identifier, password, kind.as_bytes(), service.as_bytes()]);
        }
        write_length(&mut out, self.secrets.len());
        self.secrets.iter().for_each(|(alias, secret)| write_fields(&mut out, &[alias.as_bytes(), secret]));
        out
    }

    /// Adds an AM's token as YARN's `AMLauncher` does, with no service: the AM fills that in. A token that a launcher
    /// job passed on from its own attempt goes, since the AM might pick it.
    pub fn set_master_token(&mut self, v1::Token { identifier, password }: v1::Token) {
        self.tokens.retain(|_, token| token.kind != MASTER_KIND);
        let token = NamedToken { identifier, password, kind: MASTER_KIND.into(), service: String::new() };
        self.tokens.insert(String::new(), token);
    }
}

fn write_fields(out: &mut Vec<u8>, fields: &[&[u8]]) {
    for field in fields {
        write_length(out, field.len());
        out.extend_from_slice(field);
    }
}

/// As `WritableUtils.writeVInt`: a small number is itself, and any other follows a byte that gives its width.
fn write_length(out: &mut Vec<u8>, length: usize) {
    let bytes = (length as u64).to_be_bytes();
    let width = 8 - (length as u64).leading_zeros() as usize / 8;
    match length {
        ..128 => out.push(length as u8),
        _ => out.extend([144 - width as u8].iter().chain(&bytes[8 - width..])),
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn credentials(mut self) -> Option<Credentials> {
        let mut all = Credentials::default();
        for _ in 0..self.length()? {
            all.tokens.insert(self.text()?, self.token()?);
        }
        for _ in 0..self.length()? {
            all.secrets.insert(self.text()?, self.field()?);
        }
        Some(all)
    }

    fn token(&mut self) -> Option<NamedToken> {
        let (identifier, password) = (self.field()?, self.field()?);
        Some(NamedToken { identifier, password, kind: self.text()?, service: self.text()? })
    }

    fn length(&mut self) -> Option<usize> {
        match *self.0.split_off_first()? {
            small @ ..128 => Some(small.into()),
            first @ 136..144 => Some(
                self.0.split_off(..usize::from(144 - first))?.iter().fold(0, |n, &byte| n << 8 | usize::from(byte)),
            ),
            _ => None,
        }
    }

    fn field(&mut self) -> Option<Vec<u8>> {
        let length = self.length()?;
        Some(self.0.split_off(..length)?.to_vec())
    }

    fn text(&mut self) -> Option<String> {
        String::from_utf8(self.field()?).ok()
    }
}
