from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from gpuhold.admission.certificates import LIFETIME, OVERLAP, RENEW_BEFORE, Identity, issue, kept_current

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HOSTS = ["gpu-binder-webhook.gpuhold-system.svc"]
MINUTE = timedelta(minutes=1)
FIRST, OTHER = issue(HOSTS, NOW), issue(HOSTS, NOW)


def authorities(identity):
    return x509.load_pem_x509_certificates(identity.bundle)


def trusted_by(bundle_of, identity, now):
    verifier = PolicyBuilder().store(Store(authorities(bundle_of))).time(now)
    chain = verifier.build_server_verifier(x509.DNSName(HOSTS[0])).verify
    return bool(chain(x509.load_pem_x509_certificate(identity.certificate), []))


def test_both_certificates_are_trusted_around_a_renewal_and_then_only_the_new_one():
    due = NOW + LIFETIME - RENEW_BEFORE
    assert kept_current(FIRST, HOSTS, [FIRST.bundle], due - MINUTE) == FIRST
    renewed = kept_current(FIRST, HOSTS, [FIRST.bundle] * 3, due)
    assert (renewed.key != FIRST.key, len(authorities(renewed))) == (True, 2)
    assert trusted_by(renewed, FIRST, due)
    assert trusted_by(renewed, renewed, due - 30 * MINUTE)
    assert kept_current(renewed, HOSTS, [renewed.bundle], due + OVERLAP - MINUTE) == renewed
    pruned = kept_current(renewed, HOSTS, [renewed.bundle], due + OVERLAP + MINUTE)
    assert (pruned.certificate, authorities(pruned)) == (renewed.certificate, authorities(renewed)[:1])


@pytest.mark.parametrize(
    "stored",
    [
        Identity(),
        Identity(b"junk", b"junk", b"junk"),
        FIRST._replace(key=OTHER.key),
        FIRST._replace(bundle=OTHER.bundle),
        issue(["elsewhere.example.com"], NOW),
        issue(HOSTS, NOW - 2 * LIFETIME),
        issue(HOSTS, NOW + 120 * MINUTE),
    ],
    ids=["missing", "junk", "wrong key", "wrong authority", "other host", "expired", "not valid yet"],
)
def test_an_unfit_secret_is_replaced_and_what_replicas_serve_stays_trusted(stored):
    mended = kept_current(stored, HOSTS, [b"", b"junk", FIRST.bundle], NOW)
    assert trusted_by(mended, mended, NOW)
    assert trusted_by(mended, FIRST, NOW)
    assert all(each.not_valid_after_utc > NOW for each in authorities(mended))
    assert kept_current(mended, HOSTS, [mended.bundle], NOW) == mended


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "binder.example.com", "bücher.example"])
def test_any_host_of_a_url_is_covered(host):
    assert issue([host], NOW).serves([host], NOW)
    assert not FIRST.serves([host], NOW)


def extensions(certificate):
    return {type(each.value): (each.value, each.critical) for each in certificate.extensions}


def key_usage(*granted):
    others = ["content_commitment", "key_encipherment", "data_encipherment", "key_agreement", "crl_sign"]
    names = ["digital_signature", "key_cert_sign", "encipher_only", "decipher_only", *others]
    return x509.KeyUsage(**{name: name in granted for name in names})


def test_the_authority_can_only_sign_certificates_that_sign_no_others():
    found = extensions(authorities(FIRST)[0])
    assert found[x509.BasicConstraints] == (x509.BasicConstraints(ca=True, path_length=0), True)
    assert found[x509.KeyUsage] == (key_usage("key_cert_sign"), True)


def test_the_certificate_is_good_only_for_serving():
    certificate = x509.load_pem_x509_certificate(FIRST.certificate)
    found = extensions(certificate)
    assert certificate.subject.rfc4514_string() == "CN=gpu-binder"
    assert found[x509.BasicConstraints] == (x509.BasicConstraints(ca=False, path_length=None), True)
    assert found[x509.KeyUsage] == (key_usage("digital_signature"), True)
    assert found[x509.ExtendedKeyUsage] == (x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]), False)


def test_a_certificate_lasts_a_year_and_is_valid_for_a_clock_that_is_an_hour_behind():
    certificate, end = x509.load_pem_x509_certificate(FIRST.certificate), NOW + timedelta(days=365)
    assert (certificate.not_valid_before_utc, certificate.not_valid_after_utc) == (NOW - 60 * MINUTE, end)
    assert (FIRST.serves(HOSTS, end - MINUTE), FIRST.serves(HOSTS, end)) == (True, False)


def test_an_authority_is_dropped_as_it_expires():
    assert len(authorities(kept_current(FIRST, HOSTS, [], NOW + LIFETIME - MINUTE))) == 2
    assert len(authorities(kept_current(FIRST, HOSTS, [], NOW + LIFETIME))) == 1


def test_a_former_authority_is_trusted_for_the_whole_overlap():
    renewed = kept_current(Identity(), HOSTS, [FIRST.bundle], NOW)
    assert trusted_by(kept_current(renewed, HOSTS, [], NOW + OVERLAP), FIRST, NOW + OVERLAP)
