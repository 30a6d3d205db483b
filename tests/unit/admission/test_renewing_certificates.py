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
    ],
    ids=["missing", "junk", "wrong key", "wrong authority", "other host", "expired"],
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
