"""The TLS certificate and key of the HTTP and gRPC ports."""

import ssl
from pathlib import Path
from typing import NamedTuple

import grpc

from outcomegate.core.config.loading import Policy
from outcomegate.core.errors import UserError


class TlsFiles(NamedTuple):
    """The paths of a PEM certificate and its unencrypted key."""

    certificate: Path
    key: Path

    def create_grpc_credentials(self) -> grpc.ServerCredentials:
        """Return the gRPC server credentials for the certificate and key."""
        return grpc.ssl_server_credentials([(self.key.read_bytes(), self.certificate.read_bytes())])


def load_tls_files(policy: Policy) -> TlsFiles | None:
    """Return the TLS files in `policy.server`, or None if it has none. Raise UserError if they are invalid."""
    if not (policy.server.tls_certificate and policy.server.tls_key):
        return None
    tls = TlsFiles(policy.base_directory / policy.server.tls_certificate, policy.base_directory / policy.server.tls_key)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*tls, password="")
    except OSError as error:
        raise UserError(
            f"{tls.certificate} and {tls.key} are not a PEM certificate and its unencrypted key: {error.strerror}"
        ) from None
    return tls
