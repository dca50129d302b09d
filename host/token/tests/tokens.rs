//! The vectors were made by Hadoop 3.5.0's `AMRMTokenIdentifier`, `NMTokenIdentifier`, `ContainerTokenIdentifier` and
//! `SecretManager`, from the key and the claims below.

use std::fmt::Debug;

use heddle_core::AttemptId;
use heddle_proto::v1::{self, Reason};
use heddle_token::{Claim, ContainerClaim, Key, MasterClaim, NodeClaim, TokenError};

fn key() -> Key {
    Key { id: -42, secret: b"a secret of the test".to_vec() }
}

fn attempt() -> AttemptId {
    "appattempt_1700000000000_0007_000002".parse().unwrap()
}

fn node_claim() -> NodeClaim {
    NodeClaim { attempt: attempt(), node: "worker1:8041".parse().unwrap(), user: "alice".into() }
}

fn container_claim() -> ContainerClaim {
    ContainerClaim {
        opportunistic: false,
        container: "container_e03_1700000000000_0007_02_000005".parse().unwrap(),
        node: "worker1:8041".parse().unwrap(),
        user: "alice".into(),
        size: v1::Resources { memory_mb: 2048, vcores: 3, others: [("yarn.io/gpu".into(), 1)].into() },
        expires: 1_700_000_600_000,
        manager_id: 1_700_000_000_000,
        priority: 20,
        created: 1_700_000_001_000,
        partition: "x".into(),
        master: false,
        version: 4,
        request_id: 9,
        devices: Vec::new(),
    }
}

fn assert_same_as_hadoop<C: Claim + Debug + PartialEq>(claim: C, identifier: &str, password: &str) {
    let bytes = |digits: &str| hex::decode(digits).unwrap();
    let hadoops = v1::Token { identifier: bytes(identifier), password: bytes(password) };
    let key = key();
    assert_eq!(claim.sign(&key), hadoops);
    assert_eq!(C::verify(&hadoops, |_| Some(&key)), Ok((claim, -42)));
}

#[test]
fn an_am_token_is_hadoops_byte_for_byte() {
    assert_same_as_hadoop(
        MasterClaim { attempt: attempt() },
        "0a0d0a0908071080d095ffbc31100210d6ffffffffffffffff01",
        "55c68a8f8df4b3561b37d8f626a0c2b57b056e85",
    );
}

#[test]
fn a_node_token_is_hadoops_byte_for_byte() {
    assert_same_as_hadoop(
        node_claim(),
        "0a0d0a0908071080d095ffbc311002120c0a07776f726b65723110e93e1a05616c69636520d6ffffffffffffffff01",
        "0e43e70aa9f3753a634e4363754763f0332c49cf",
    );
}

#[test]
fn a_container_token_is_hadoops_byte_for_byte() {
    assert_same_as_hadoop(
        container_claim(),
        "0a16120d0a0908071080d095ffbc31100218858080808060120c776f726b6572313a383034311a05616c696365224008801010031a140a\
         096d656d6f72792d6d621080101a024d6920001a0e0a0676636f72657310031a0020001a130a0b7961726e2e696f2f67707510011a0020\
         0028c09fbaffbc3130d6ffffffffffffffff013880d095ffbc314202081448e8d795ffbc315a01786002680170047809",
        "acbdbb8d777098ceb9b8152f1b9e5dba745bbea5",
    );
}

#[test]
fn devices_follow_the_fields_that_hadoop_knows() {
    let key = key();
    let devices = ["3", "1"].map(|id| v1::DeviceId { resource: "yarn.io/gpu".into(), id: id.into() }).into();
    let claim = ContainerClaim { devices, ..container_claim() };
    let token = claim.sign(&key);
    assert!(token.identifier.starts_with(&container_claim().sign(&key).identifier));
    assert_eq!(ContainerClaim::verify(&token, |_| Some(&key)), Ok((claim, -42)));
}

#[test]
fn zeros_and_negatives_come_back_as_they_were() {
    let key = Key::random(0);
    for (request_id, priority) in [(0, 0), (-1, -1), (i64::MIN, i32::MIN)] {
        let claim =
            ContainerClaim { request_id, priority, master: true, partition: String::new(), ..container_claim() };
        assert_eq!(ContainerClaim::verify(&claim.sign(&key), |_| Some(&key)), Ok((claim, 0)));
    }
}

#[test]
fn a_token_with_any_bit_changed_is_refused() {
    let key = key();
    let token = container_claim().sign(&key);
    for bit in 0..8 * (token.identifier.len() + token.password.len()) {
        let mut changed = token.clone();
        *changed.identifier.iter_mut().chain(&mut changed.password).nth(bit / 8).unwrap() ^= 1 << (bit % 8);
        assert!(ContainerClaim::verify(&changed, |_| Some(&key)).is_err(), "bit {bit}");
    }
}

#[test]
fn a_refusal_says_why() {
    let (key, kind) = (key(), "node");
    let good = node_claim().sign(&key);
    for (case, token, error) in [
        ("empty", v1::Token::default(), TokenError::Malformed { kind }),
        ("an AM's", MasterClaim { attempt: attempt() }.sign(&key), TokenError::Malformed { kind }),
        ("a container's", container_claim().sign(&key), TokenError::Malformed { kind }),
        ("huge", NodeClaim { user: "a".repeat(1 << 20), ..node_claim() }.sign(&key), TokenError::Malformed { kind }),
        ("no password", v1::Token { password: vec![], ..good }, TokenError::WrongPassword { kind }),
        ("another secret", node_claim().sign(&Key::random(key.id)), TokenError::WrongPassword { kind }),
        ("another key", node_claim().sign(&Key::random(7)), TokenError::UnknownKey { kind, id: 7 }),
    ] {
        assert_eq!(NodeClaim::verify(&token, |id| (id == key.id).then_some(&key)), Err(error.clone()), "{case}");
        assert_eq!(Reason::of(&error.into()), Reason::InvalidToken, "{case}");
    }
}

#[test]
fn a_key_never_prints_its_secret() {
    assert_eq!(format!("{:?}", key()), "Key { id: -42, .. }");
}
