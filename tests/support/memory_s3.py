"""The part of S3's API that Dredger uses, over objects in memory. `fake_s3` serves it."""

import bisect
import hashlib
import re
import threading
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import formatdate
from urllib.parse import quote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from support import proxy

ENCRYPTION = "x-amz-server-side-encryption"
KMS_KEY = f"{ENCRYPTION}-aws-kms-key-id"
BUCKET_KEY = f"{ENCRYPTION}-bucket-key-enabled"
# Sorts after every character of a key.
LAST_CHARACTER = "\U0010ffff"


@dataclass(frozen=True)
class Request(proxy.Request):
    body: bytes
    received: float

    @property
    def is_read(self) -> bool:
        return self.method in ("GET", "HEAD")

    @property
    def is_commit(self) -> bool:
        """Whether it reads or writes a commit file."""
        return bool(re.search(r"_delta_log/\d{20}\.json$", self.key))

    @property
    def encryption(self) -> dict[str, str]:
        return {name: value for name in (ENCRYPTION, KMS_KEY, BUCKET_KEY) if (value := self.header(name))}

    @property
    def keys_to_delete(self) -> list[str]:
        return [key.text or "" for key in ElementTree.fromstring(self.body).iterfind(".//{*}Key")]


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


def xml(tag: str, contents: str = "", status: int = 200) -> Reply:
    return Reply(status, f"<{tag}>{contents}</{tag}>".encode())


def error(status: int, code: str) -> Reply:
    return xml("Error", f"<Code>{code}</Code><Message>{code}</Message>", status)


@dataclass
class Object:
    body: bytes
    modified: float
    encryption: dict[str, str] = field(default_factory=dict)
    storage_class: str = "STANDARD"

    def __post_init__(self) -> None:
        self.etag = f'"{hashlib.md5(self.body).hexdigest()}"'


@dataclass
class Upload:
    encryption: dict[str, str]
    parts: dict[int, bytes] = field(default_factory=dict)


class Bucket:
    def __init__(self) -> None:
        self.objects: dict[str, Object] = {}
        self.sorted_keys: list[str] = []

    def put(self, key: str, stored: Object) -> None:
        if key not in self.objects:
            bisect.insort(self.sorted_keys, key)
        self.objects[key] = stored

    def delete(self, key: str) -> None:
        if self.objects.pop(key, None):
            del self.sorted_keys[bisect.bisect_left(self.sorted_keys, key)]

    def next_key(self, prefix: str, after: str) -> str | None:
        keys = self.sorted_keys
        position = max(bisect.bisect_left(keys, prefix), bisect.bisect_right(keys, after))
        return keys[position] if position < len(keys) and keys[position].startswith(prefix) else None


class MemoryS3:
    def __init__(self) -> None:
        self.buckets: defaultdict[str, Bucket] = defaultdict(Bucket)
        self.uploads: dict[str, Upload] = {}
        self.lock = threading.Lock()
        self.clock_offset = 0.0
        self.honours_if_none_match = True
        # For each key, the error codes with which the next attempts to delete it in a batch are answered.
        self.delete_errors: dict[str, list[str]] = {}

    def now(self) -> float:
        return time.time() + self.clock_offset

    def serve(self, request: Request) -> Reply:
        operations = {
            "GetObject": self._get,
            "HeadObject": self._get,
            "PutObject": self._put,
            "DeleteObject": self._delete,
            "DeleteObjects": self._delete_batch,
            "ListObjects": self._list,
            "CreateMultipartUpload": self._start_upload,
            "UploadPart": self._put_part,
            "CompleteMultipartUpload": self._finish_upload,
            "AbortMultipartUpload": self._abort_upload,
        }
        if request.operation == "ListMultipartUploads":
            return xml("ListMultipartUploadsResult", "<IsTruncated>false</IsTruncated>")
        if request.operation == "GetBucketVersioning":
            return xml("VersioningConfiguration")
        if request.operation not in operations:
            return error(501, "NotImplemented")
        with self.lock:
            if "uploadId" in request.query and request.query["uploadId"] not in self.uploads:
                return error(404, "NoSuchUpload")
            return operations[request.operation](self.buckets[request.bucket], request)

    def _get(self, bucket: Bucket, request: Request) -> Reply:
        stored = bucket.objects.get(request.key)
        if not stored:
            return error(404, "NoSuchKey")
        headers = {"ETag": stored.etag, "Last-Modified": formatdate(stored.modified, usegmt=True), **stored.encryption}
        if stored.storage_class != "STANDARD":
            headers["x-amz-storage-class"] = stored.storage_class
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", request.header("Range") or "")
        if not span:
            return Reply(200, stored.body, headers)
        first, size = int(span[1]), len(stored.body)
        if first >= size:
            return error(416, "InvalidRange")
        last = min(int(span[2]), size - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{size}"
        return Reply(206, stored.body[first : last + 1], headers)

    def _put(self, bucket: Bucket, request: Request) -> Reply:
        return self._store(bucket, request, Object(request.body, self.now(), request.encryption))

    def _store(self, bucket: Bucket, request: Request, stored: Object) -> Reply:
        current, expected = bucket.objects.get(request.key), request.header("If-Match")
        if current and request.header("If-None-Match") and self.honours_if_none_match:
            return error(412, "PreconditionFailed")
        if expected and not current:
            return error(404, "NoSuchKey")
        if expected and current and expected != current.etag:
            return error(412, "PreconditionFailed")
        bucket.put(request.key, stored)
        return Reply(headers={"ETag": stored.etag, **stored.encryption})

    def _delete(self, bucket: Bucket, request: Request) -> Reply:
        bucket.delete(request.key)
        return Reply(204)

    def _delete_batch(self, bucket: Bucket, request: Request) -> Reply:
        errors = []
        for key in request.keys_to_delete:
            if codes := self.delete_errors.get(key):
                errors.append(f"<Error><Key>{escape(key)}</Key><Code>{codes.pop(0)}</Code></Error>")
            else:
                bucket.delete(key)
        return xml("DeleteResult", "".join(errors))

    def _list(self, bucket: Bucket, request: Request) -> Reply:
        query = request.query
        prefix, limit = query.get("prefix", ""), min(int(query.get("max-keys", 1000)), 1000)
        after = bytes.fromhex(query.get("continuation-token", "")).decode() or query.get("start-after", "")
        entries: list[str] = []
        while (key := bucket.next_key(prefix, after)) and len(entries) < limit:
            slash = key.find("/", len(prefix)) if query.get("delimiter") else -1
            if slash < 0:
                entries.append(_listed(key, bucket.objects[key]))
                after = key
            else:
                folder = key[: slash + 1]
                entries.append(f"<CommonPrefixes><Prefix>{quote(folder)}</Prefix></CommonPrefixes>")
                after = folder + LAST_CHARACTER
        entries.append(f"<EncodingType>url</EncodingType><IsTruncated>{'true' if key else 'false'}</IsTruncated>")
        if key:
            entries.append(f"<NextContinuationToken>{after.encode().hex()}</NextContinuationToken>")
        return xml("ListBucketResult", "".join(entries))

    def _start_upload(self, _: Bucket, request: Request) -> Reply:
        upload_id = uuid.uuid4().hex
        self.uploads[upload_id] = Upload(request.encryption)
        return xml("InitiateMultipartUploadResult", f"<UploadId>{upload_id}</UploadId>")

    def _put_part(self, _: Bucket, request: Request) -> Reply:
        number = int(request.query["partNumber"])
        self.uploads[request.query["uploadId"]].parts[number] = request.body
        return Reply(headers={"ETag": f'"part-{number}"'})

    def _finish_upload(self, bucket: Bucket, request: Request) -> Reply:
        upload = self.uploads[request.query["uploadId"]]
        body = b"".join(part for _, part in sorted(upload.parts.items()))
        reply = self._store(bucket, request, Object(body, self.now(), upload.encryption))
        if reply.status != 200:
            return reply
        del self.uploads[request.query["uploadId"]]
        return xml("CompleteMultipartUploadResult", f"<ETag>{reply.headers['ETag']}</ETag>")

    def _abort_upload(self, _: Bucket, request: Request) -> Reply:
        del self.uploads[request.query["uploadId"]]
        return Reply(204)


def _listed(key: str, stored: Object) -> str:
    modified = datetime.fromtimestamp(stored.modified, UTC)
    return (
        f"<Contents><Key>{quote(key)}</Key><Size>{len(stored.body)}</Size><ETag>{stored.etag}</ETag>"
        f"<LastModified>{modified:%FT%T}.000Z</LastModified><StorageClass>{stored.storage_class}</StorageClass>"
        "</Contents>"
    )
