"""The S3 client, and its failures in the user's words."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

import botocore.exceptions as faults

from uss_dagster.errors import SettingsError, UnavailableError, UssError

# Together these report a server that has gone silent within half a minute.
ATTEMPTS = 2
CONNECT_SECONDS = 3
READ_SECONDS = 12

_LISTED = (("Key", str), ("ETag", str), ("Size", int))
_CREDENTIALS = "Check s3.access_key and s3.secret_key, or without them the AWS credentials of this machine."
_REMEDIES = {
    "InvalidAccessKeyId": _CREDENTIALS,
    "SignatureDoesNotMatch": _CREDENTIALS,
    "ExpiredToken": _CREDENTIALS,
    "AccessDenied": f"The lake's buckets must be readable and writable. {_CREDENTIALS}",
    "403": _CREDENTIALS,
    "AuthorizationHeaderMalformed": "Check s3.region.",
    "PermanentRedirect": "Check s3.region.",
    "XMinioStorageFull": "Free some space there.",
}


def connect(
    endpoint: str | None,
    region: str | None,
    access_key: str | None,
    secret_key: str | None,
    ca_file: str | None,
) -> Any:
    """A boto3 client. Without keys it uses the standard credential chain."""
    import boto3
    from botocore.config import Config

    config = Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=READ_SECONDS,
        retries={"total_max_attempts": ATTEMPTS, "mode": "standard"},
        max_pool_connections=64,
    )
    try:
        session = boto3.Session(access_key, secret_key, region_name=region)
        client = session.client("s3", endpoint_url=endpoint, verify=ca_file, config=config)
    except faults.BotoCoreError as error:
        raise SettingsError(f"S3 cannot be set up: {error}. {_CREDENTIALS}") from None
    client.meta.events.register("before-parse.s3.ListObjectsV2", _read_listing)
    return client


def _read_listing(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object) -> None:
    """botocore's general parser takes most of the time of a long listing, and the lake needs three fields."""
    if response_dict["status_code"] == 200 and b"<Contents>" in response_dict["body"]:
        root = ElementTree.fromstring(response_dict["body"])
        space = root.tag.removesuffix("ListBucketResult")
        customized_response_dict["Contents"] = [
            {name: kind(each.findtext(space + name, "")) for name, kind in _LISTED}
            for each in root.iterfind(f"{space}Contents")
        ]
        root[:] = [each for each in root if each.tag != f"{space}Contents"]
        response_dict["body"] = ElementTree.tostring(root)


def error_code(error: faults.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


@contextmanager
def reporting(endpoint: str, url: str) -> Iterator[None]:
    try:
        yield
    except faults.ClientError as error:
        code, status = error_code(error), error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        cause = str(error.response.get("Error", {}).get("Message", "")).rstrip(".")
        remedy = _REMEDIES.get(code, "Check the settings `lake` and s3.endpoint.")
        kind = UnavailableError if status >= 500 else UssError
        raise kind(f"S3 at {endpoint} refused {url}: {cause} ({code}). {remedy}") from None
    except (faults.NoCredentialsError, faults.PartialCredentialsError):
        raise SettingsError(f"S3 at {endpoint} needs credentials, and there are none. {_CREDENTIALS}") from None
    except faults.SSLError:
        raise UssError(f"S3 at {endpoint} failed the TLS check. Check s3.endpoint, or set s3.ca_file.") from None
    except faults.ParamValidationError:
        raise SettingsError(f"{url} is not a valid place in S3. Check the setting `lake`.") from None
    except faults.BotoCoreError as error:
        raise UnavailableError(
            f"S3 at {endpoint} does not answer ({type(error).__name__}). Check that it is running, and s3.endpoint."
        ) from None
