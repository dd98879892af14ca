"""As much of Glue as Dredger asks for, with one database."""

import json

from support.cli import Json
from support.memory_s3 import Reply, Request

DATABASE = "sales"


class Glue:
    def __init__(self) -> None:
        self.tables: dict[str, Json] = {}

    def register(self, name: str, location: str, metadata: str) -> None:
        self.tables[name] = {
            "Name": name,
            "DatabaseName": DATABASE,
            "TableType": "EXTERNAL_TABLE",
            "VersionId": "1",
            "Parameters": {"table_type": "ICEBERG", "metadata_location": metadata},
            "StorageDescriptor": {"Location": location},
        }

    def answer(self, action: str, request: Request) -> Reply:
        body = json.loads(request.body)
        if action == "GetDatabases":
            return json_reply({"DatabaseList": [{"Name": DATABASE}]})
        if action == "GetTables":
            return json_reply({"TableList": list(self.tables.values())})
        if action == "GetTable" and body["Name"] in self.tables:
            return json_reply({"Table": self.tables[body["Name"]]})
        if action == "UpdateTable":
            table = self.tables[body["TableInput"]["Name"]]
            table.update(body["TableInput"], VersionId=str(int(table["VersionId"]) + 1))
            return json_reply({})
        return json_reply({"__type": "EntityNotFoundException", "Message": "not found"}, 400)


def json_reply(body: Json, status: int = 200) -> Reply:
    return Reply(status, json.dumps(body).encode())
