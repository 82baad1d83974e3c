"""Drives a container with Microsoft's client. Takes its URL, its write token and its read token."""

import random
import sys

import pytest
from azure.core.credentials import AzureSasCredential
from azure.core.exceptions import HttpResponseError, ResourceExistsError, ResourceNotFoundError
from azure.storage.blob import BlobClient, ContainerClient

MIB = 1 << 20
url, write_token, read_token = sys.argv[1:]
container = ContainerClient.from_container_url(
    url, AzureSasCredential(write_token), max_single_put_size=MIB, max_block_size=MIB, retry_total=0
)


def reader(name: str) -> BlobClient:
    link = container.get_blob_client(name).url + read_token
    return BlobClient.from_blob_url(link, max_single_get_size=MIB, max_chunk_get_size=MIB, retry_total=0)


for name, size in [("empty", 0), ("small é +%.zip", 1000), ("blocks.zip", 5 * MIB + 1)]:
    content = random.Random(size).randbytes(size)
    blob = container.upload_blob(name, content, max_concurrency=4)
    with pytest.raises(ResourceExistsError):
        container.upload_blob(name, content)
    assert blob.get_blob_properties().size == size
    assert reader(name).download_blob(max_concurrency=4).readall() == content

assert reader("blocks.zip").download_blob(offset=7, length=9).readall() == content[7:16]
container.upload_blob("empty", b"replaced", overwrite=True)
assert reader("empty").download_blob().readall() == b"replaced"
assert not reader("absent").exists()
with pytest.raises(ResourceNotFoundError):
    reader("absent").download_blob()
with pytest.raises(HttpResponseError) as refusal:
    reader("new").upload_blob(b"")
assert refusal.value.status_code == 403
