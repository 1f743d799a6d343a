"""Parsing of pasted SSH public keys."""

import base64
import textwrap

import pytest

from doorserver.accounts.ssh_keys import MAX_KEY_INPUT_LENGTH, SshKey, parse_public_keys
from doorserver.transports.ssh import asyncssh
from doorserver.utils.errors import RequestError

pytestmark = pytest.mark.lowest


@pytest.fixture(scope="module", params=["ssh-ed25519", "ecdsa-sha2-nistp384", "ssh-rsa"])
def key(request):
    return asyncssh.generate_private_key(request.param, comment="Zoë's laptop")


def export_line(key):
    return key.export_public_key().decode().strip()


@pytest.mark.parametrize(
    "format_paste",
    [
        lambda key: export_line(key),
        lambda key: f"\ufeff  {export_line(key)}\r\n\r\n",
        lambda key: export_line(key).replace(" ", "\t"),
        lambda key: f'"{export_line(key)}"',
        lambda key: f"$ cat ~/.ssh/id.pub\n{export_line(key)}\n",
        lambda key: f'no-pty,from="192.0.2.*" {export_line(key)}',
        lambda key: textwrap.fill(export_line(key), 37),
        lambda key: key.export_public_key("rfc4716").decode(),
    ],
)
def test_pasted_key_is_parsed_with_its_comment(key, format_paste):
    [parsed] = parse_public_keys(format_paste(key))
    assert (parsed.blob, parsed.comment) == (key.public_data, "Zoë's laptop")
    assert parsed.fingerprint == key.get_fingerprint()
    assert SshKey.from_line(parsed.format_line()) == parsed


def test_several_keys_without_comments_are_all_parsed(key):
    other_key = asyncssh.generate_private_key("ssh-ed25519")
    parsed = parse_public_keys(f"{export_line(other_key)}\n{export_line(key).split()[1]}")
    assert [each.blob for each in parsed] == [other_key.public_data, key.public_data]
    parsed = parse_public_keys(f"{export_line(other_key)}\n{export_line(key)}")
    assert [each.comment for each in parsed] == ["", "Zoë's laptop"]


def test_security_key_is_parsed():
    point = asyncssh.generate_private_key("ssh-ed25519").public_data[-32:]
    fields = (b"sk-ssh-ed25519@openssh.com", point, b"ssh:")
    blob = b"".join(len(field).to_bytes(4) + field for field in fields)
    [parsed] = parse_public_keys(base64.b64encode(blob).decode())
    assert (parsed.blob, parsed.label) == (blob, "Ed25519-SK")


def test_truncated_key_is_rejected(key):
    algorithm, encoded_blob, _ = export_line(key).split(" ", 2)
    for length in range(5, len(encoded_blob.rstrip("="))):
        with pytest.raises(RequestError, match="incomplete or damaged"):
            parse_public_keys(f"{algorithm} {encoded_blob[:length]}")


def test_unusable_input_is_rejected_with_its_cause(key):
    weak_key = asyncssh.generate_private_key("ssh-rsa", key_size=1024)
    certificate = key.generate_user_certificate(key, "Ada")
    for text, expected in (
        (key.export_private_key().decode(), "private key"),
        ("PuTTY-User-Key-File-3: ssh-ed25519", "private key"),
        (key.get_fingerprint(), "not an SSH public key"),
        (export_line(weak_key), "has 1,024 bits"),
        (certificate.export_certificate().decode(), "no certificates"),
        ("x" * MAX_KEY_INPUT_LENGTH, "4,096 characters"),
    ):
        with pytest.raises(RequestError, match=expected):
            parse_public_keys(text)
