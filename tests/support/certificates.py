"""Certificates from an authority that only one test knows."""

import ssl

import trustme


class Authority:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._root = trustme.CA()
        # As with a public authority, a server's file holds a chain.
        self._issuer = self._root.create_child_ca()
        self._folder = folder
        self.file = folder / "authority.crt"
        self._root.cert_pem.write_to_path(self.file)

    def issue(self, name, *other_names, **dates):
        """The files of a certificate and of its key."""
        issued = self._issuer.issue_cert(name, *other_names, **dates)
        certificate, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        certificate.write_bytes(b"".join(part.bytes() for part in issued.cert_chain_pems))
        issued.private_key_pem.write_to_path(key)
        return certificate, key

    def trust(self):
        return ssl.create_default_context(cafile=self.file)
