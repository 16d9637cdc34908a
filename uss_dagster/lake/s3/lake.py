"""The lake's operations as S3 requests."""

import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, BinaryIO

from botocore.exceptions import ClientError

from uss_dagster.errors import UnavailableError, temporary_space
from uss_dagster.lake.protocol import ChangedMeanwhileError, Document, File, StillChangingError
from uss_dagster.lake.s3.client import error_code, reporting
from uss_dagster.lake.s3.lease import Lease

KEYS_PER_DELETE = 1000
MULTIPART_BYTES = 8 << 20
# After one request has waited for a silent server, the others need not.
AWAY_SECONDS = 2
_ABSENT = ("NoSuchKey", "NoSuchBucket", "404")
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class S3Lake:
    has_tags = True

    def __init__(self, client: Any, location: str) -> None:
        """`location` is `s3://bucket/prefix`. With `{layer}` in it, each layer has a place of its own."""
        self._client = client
        self._location = location.rstrip("/") if "{layer}" in location else f"{location.rstrip('/')}/{{layer}}"
        self._leases: list[Lease] = []
        self._away: tuple[float, str] = (0, "")

    def url(self, path: str) -> str:
        layer, slash, rest = path.partition("/")
        return self._location.replace("{layer}", layer) + slash + rest if path else self._root()

    def folders(self, path: str) -> list[str]:
        pages = self._pages(path, Delimiter="/")
        return sorted(each["Prefix"].split("/")[-2] for page in pages for each in page.get("CommonPrefixes", ()))

    def files(self, path: str) -> list[File]:
        start = len(self._prefix(path))
        return [
            File(f"{path}/{each['Key'][start:]}", each["Size"], each["ETag"].strip('"'))
            for page in self._pages(path)
            for each in page.get("Contents", ())
            if not each["Key"].endswith("/")
        ]

    def read(self, path: str) -> Document | None:
        with self._request(self.url(path)) as place, _if_present():
            response = self._client.get_object(**place)
            now = parsedate_to_datetime(response["ResponseMetadata"]["HTTPHeaders"]["date"])
            age = (now - response["LastModified"]).total_seconds()
            return Document(response["Body"].read(), response["ETag"], age)
        return None

    @contextmanager
    def stream(self, file: File) -> Iterator[BinaryIO]:
        with self._request(self.url(file.path)) as place:
            try:
                body = self._client.get_object(**place, IfMatch=f'"{file.stamp}"')["Body"]
            except ClientError as error:
                if error_code(error) in _LOST_RACE:
                    raise StillChangingError(self.url(file.path)) from None
                raise
            with closing(body):
                yield body

    @contextmanager
    def local(self, file: File) -> Iterator[Path]:
        with tempfile.NamedTemporaryFile(prefix="uss-download-") as local:
            with self.stream(file) as stream, temporary_space():
                shutil.copyfileobj(stream, local, MULTIPART_BYTES)
                local.flush()
            yield Path(local.name)

    def tags(self, file: File) -> dict[str, str]:
        with self._request(self.url(file.path)) as place, _if_present():
            return {tag["Key"]: tag["Value"] for tag in self._client.get_object_tagging(**place)["TagSet"]}
        return {}

    def copy(self, path: str, to: str) -> None:
        with self._request(self.url(to)) as place:
            self._client.copy(_place(self.url(path)), **place)

    def describe(self, url: str) -> File | None:
        with self._request(url) as place, _if_present():
            response = self._client.head_object(**place)
            return File(url, response["ContentLength"], response["ETag"])
        return None

    def read_range(self, file: File, start: int, end: int) -> bytes:
        """Bytes of the very object that `describe` saw."""
        with self._request(file.path) as place:
            response = self._client.get_object(**place, Range=f"bytes={start}-{end - 1}", IfMatch=file.stamp)
            return bytes(response["Body"].read())

    def write(self, path: str, data: bytes) -> None:
        with self._request(self.url(path)) as place:
            self._put(place, Body=data)

    def replace(self, path: str, data: bytes, tag: str | None) -> str:
        self._check_leases()
        return self.swap(path, data, tag)

    def swap(self, path: str, data: bytes, tag: str | None) -> str:
        with self._request(self.url(path)) as place:
            try:
                return self._put(place, Body=data, **({"IfMatch": tag} if tag else {"IfNoneMatch": "*"}))
            except ClientError as error:
                if error_code(error) not in _LOST_RACE:
                    raise
        # A request whose answer was lost is sent again, and then meets its own write.
        if (current := self.read(path)) and current.data == data:
            return current.tag
        raise ChangedMeanwhileError(self.url(path))

    def delete(self, paths: Iterable[str]) -> None:
        buckets: dict[str, list[dict[str, str]]] = {}
        for path in paths:
            place = _place(self.url(path))
            buckets.setdefault(place["Bucket"], []).append({"Key": place["Key"]})
        for bucket, keys in buckets.items():
            for at in range(0, len(keys), KEYS_PER_DELETE):
                self._check_leases()
                with self._request(f"s3://{bucket}"):
                    batch = {"Objects": keys[at : at + KEYS_PER_DELETE], "Quiet": True}
                    for refusal in self._client.delete_objects(Bucket=bucket, Delete=batch).get("Errors", ()):
                        raise ClientError({"Error": refusal}, "DeleteObjects")

    @contextmanager
    def creating(self, path: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="uss-upload-") as folder:
            local = Path(folder) / "file"
            yield local
            with self._request(self.url(path)) as place, local.open("rb") as stream:
                if local.stat().st_size < MULTIPART_BYTES:
                    self._put(place, Body=stream.read())
                else:
                    self._create_bucket(place["Bucket"])
                    self._client.upload_fileobj(stream, **place)  # In parts, several at a time.

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with Lease(self, name) as lease:
            self._leases.append(lease)
            try:
                yield
            finally:
                self._leases.remove(lease)

    def is_locked(self, name: str) -> bool:
        return Lease(self, name).is_held

    def _root(self) -> str:
        return self._location.removesuffix("/{layer}") if self._location.count("/") > 2 else self._location

    def _check_leases(self) -> None:
        if any(lease.is_lost for lease in self._leases):
            raise UnavailableError(
                "This build stood still for so long that another took over. Nothing was mixed. Run it again."
            )

    def _prefix(self, path: str) -> str:
        return _place(f"{self.url(path)}/")["Key"]

    def _pages(self, path: str, **options: str) -> Iterator[Any]:
        with self._request(self.url(path)) as place, _if_present():
            paginator = self._client.get_paginator("list_objects_v2")
            yield from paginator.paginate(Bucket=place["Bucket"], Prefix=self._prefix(path), **options)

    def _put(self, place: dict[str, str], **options: object) -> str:
        try:
            return str(self._client.put_object(**place, **options)["ETag"])
        except ClientError as error:
            if error_code(error) != "NoSuchBucket":
                raise
        self._create_bucket(place["Bucket"])
        return str(self._client.put_object(**place, **options)["ETag"])

    def _create_bucket(self, bucket: str) -> None:
        with _if_present():
            self._client.list_objects_v2(Bucket=bucket, Prefix=self._prefix("silver"), MaxKeys=1)
            return
        region = self._client.meta.region_name
        is_default = region in (None, "us-east-1", "aws-global")
        options = {} if is_default else {"CreateBucketConfiguration": {"LocationConstraint": region}}
        with suppress(self._client.exceptions.BucketAlreadyOwnedByYou):
            self._client.create_bucket(Bucket=bucket, **options)

    @contextmanager
    def _request(self, url: str) -> Iterator[dict[str, str]]:
        if time.monotonic() < self._away[0]:
            raise UnavailableError(self._away[1])
        try:
            with reporting(self._client.meta.endpoint_url, url):
                yield _place(url)
        except (ChangedMeanwhileError, StillChangingError):
            raise
        except UnavailableError as error:
            self._away = (time.monotonic() + AWAY_SECONDS, str(error))
            raise


def _place(url: str) -> dict[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


@contextmanager
def _if_present() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error_code(error) not in _ABSENT:
            raise
