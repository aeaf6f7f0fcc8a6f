//! Subjects that rcgen cannot write. They are put into a certificate that it has made.

use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{Certificate, Error, SigningKey};
use yasna::models::ObjectIdentifier;
use yasna::{ASN1Result, BERReader};

const ORGANIZATION: [u64; 4] = [2, 5, 4, 10];

/// `certificate` with further `groups`, which Kubernetes reads from the subject's organizations.
pub(super) fn add_groups(
    certificate: &Certificate,
    groups: &[String],
    issuer: &impl SigningKey,
) -> Result<String, Error> {
    rename(certificate, issuer, |subject| {
        let mut names = elements(subject)?;
        names.extend(groups.iter().map(|group| organization(group)));
        Ok(sequence(&names))
    })
}

/// `certificate` with the subject that `change` makes of its own, both in DER. It is in PEM, and
/// signed anew by its `issuer`.
pub(super) fn rename(
    certificate: &Certificate,
    issuer: &impl SigningKey,
    change: impl FnOnce(&[u8]) -> Result<Vec<u8>, Error>,
) -> Result<String, Error> {
    let [signed, algorithm, _] = &elements(certificate.der())?[..] else {
        return Err(Error::CouldNotParseCertificate);
    };
    let mut fields = elements(signed)?;
    let [_version, _serial, _algorithm, _issuer, _validity, subject, ..] = &mut fields[..] else {
        return Err(Error::CouldNotParseCertificate);
    };
    *subject = change(subject)?;

    let signed = sequence(&fields);
    let signature = issuer.sign(&signed)?;
    let signature =
        yasna::construct_der(|it| it.write_bitvec_bytes(&signature, signature.len() * 8));
    let whole = Pem::new("CERTIFICATE", sequence(&[signed, algorithm.clone(), signature]));
    Ok(pem::encode_config(&whole, EncodeConfig::new().set_line_ending(LineEnding::LF)))
}

fn organization(name: &str) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_set(|set| {
            set.next().write_sequence(|attribute| {
                attribute.next().write_oid(&ObjectIdentifier::from_slice(&ORGANIZATION));
                attribute.next().write_utf8_string(name);
            });
        });
    })
}

fn elements(sequence: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    yasna::parse_der(sequence, |reader| reader.collect_sequence_of(element))
        .map_err(|_| Error::CouldNotParseCertificate)
}

fn element(reader: BERReader<'_, '_>) -> ASN1Result<Vec<u8>> {
    reader.read_der()
}

fn sequence(elements: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|list| elements.iter().for_each(|it| list.next().write_der(it)));
    })
}
