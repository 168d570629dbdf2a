//! The ledger's secret, and the two keys derived from it: one signs the index, and one hashes
//! arguments.

use std::path::Path;

use rustls::SignatureScheme::ED25519;
use rustls::pki_types::PrivatePkcs8KeyDer;
use sha2::Digest;

use crate::base::crypto::HmacKey;
use crate::base::encoding::{from_hex, hex};
use crate::base::text::without_bom;
use crate::base::{Context, Error, Result, files};
use crate::config::Home;

const SECRET_FILE: &str = "ledger.key";
const PUBLIC_FILE: &str = "ledger.pub";
const MAX_KEY_FILE_BYTES: u64 = 1024;
/// What precedes an Ed25519 seed in PKCS #8 (RFC 8410).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub(super) struct Secret(pub [u8; 32]);

pub struct SigningKey {
    signer: Box<dyn rustls::sign::Signer>,
    pub public: PublicKey,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PublicKey([u8; 32]);

impl Secret {
    pub fn load(home: &Home) -> Result<Option<Self>> {
        Ok(read_key(&home.keys_dir().join(SECRET_FILE))?.map(Self))
    }

    /// Returns the stored secret, after storing this one if there is none yet.
    pub fn store_unless_present(&self, home: &Home) -> Result<Self> {
        if let Some(stored) = Self::load(home)? {
            return Ok(stored);
        }
        write_key(&home.keys_dir().join(SECRET_FILE), &self.0)?;
        Self::load(home)?.ok_or_else(|| Error::new("the ledger's new key has vanished"))
    }

    pub fn argument_key(&self) -> HmacKey {
        HmacKey::new(&HmacKey::new(&self.0).sign(|mac| mac.update(b"mcp-guardian arguments")))
    }

    pub fn signing_key(&self) -> Result<SigningKey> {
        let der = PrivatePkcs8KeyDer::from([PKCS8_PREFIX, &self.0].concat());
        let usable = || {
            let key = rustls::crypto::ring::sign::any_eddsa_type(&der).ok()?;
            let public = PublicKey(*key.public_key()?.last_chunk()?);
            Some(SigningKey { signer: key.choose_scheme(&[ED25519])?, public })
        };
        usable().ok_or_else(|| Error::new("the ledger's key is not a usable Ed25519 key"))
    }
}

impl SigningKey {
    pub fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        self.signer.sign(message).context(|| "cannot sign the index")
    }

    /// Writes the public key where an auditor can fetch it. An earlier public key is kept beside
    /// it, because it is needed to verify what it signed.
    pub fn publish(&self, home: &Home) -> Result<()> {
        let path = home.keys_dir().join(PUBLIC_FILE);
        match read_key(&path).unwrap_or_default() {
            Some(key) if key == self.public.0 => return Ok(()),
            Some(old) => write_key(&path.with_file_name(hex(&old) + ".pub"), &old)?,
            None => {}
        }
        files::replace(&path, (self.public.to_hex() + "\n").as_bytes()).cannot("write", &path)
    }
}

impl PublicKey {
    /// The keys that this home trusts: its own, and those in `keys/*.pub`.
    pub fn all_of_home(home: &Home) -> Result<Vec<Self>> {
        let mut keys = Vec::new();
        if let Some(secret) = Secret::load(home)? {
            keys.push(secret.signing_key()?.public);
        }
        for file in std::fs::read_dir(home.keys_dir()).into_iter().flatten().flatten() {
            if file.path().extension().is_some_and(|extension| extension == "pub") {
                keys.extend(read_key(&file.path())?.map(Self));
            }
        }
        Ok(keys)
    }

    pub(super) fn from_digits(digits: &str) -> Option<Self> {
        from_hex(digits.as_bytes()).map(Self)
    }

    /// Reads a key from 64 hex digits, or from the path of a file that holds them.
    pub fn from_argument(argument: &str) -> Result<Self> {
        let key = match from_hex(argument.as_bytes()) {
            None => read_key(Path::new(argument))?,
            digits => digits,
        };
        key.map(Self).ok_or_else(|| {
            Error::new(format!(
                "`{argument}` is neither 64 hex digits nor a file; give keys/{PUBLIC_FILE} from the home that wrote the receipts"
            ))
        })
    }

    pub fn to_hex(self) -> String {
        hex(&self.0)
    }

    pub(super) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        // The deprecation is about key exchange. Only a signature algorithm is taken here.
        #[allow(deprecated)]
        let algorithms = rustls::crypto::ring::default_provider().signature_verification_algorithms;
        let ed25519 = algorithms.mapping.iter().filter(|(scheme, _)| *scheme == ED25519);
        ed25519
            .flat_map(|(_, verifiers)| *verifiers)
            .any(|verifier| verifier.verify_signature(&self.0, message, signature).is_ok())
    }
}

fn read_key(path: &Path) -> Result<Option<[u8; 32]>> {
    let parse = |text: Vec<u8>| {
        let digits = without_bom(&text).trim_ascii();
        from_hex(digits).ok_or_else(|| {
            let path = path.display();
            Error::new(format!("{path} does not hold 64 hex digits; restore it from a copy"))
        })
    };
    files::read_if_present(path, MAX_KEY_FILE_BYTES)?.map(parse).transpose()
}

fn write_key(path: &Path, key: &[u8; 32]) -> Result<()> {
    let written = files::create_once(path, format!("{}\n", hex(key)).as_bytes());
    written.map(drop).cannot("write", path)
}
