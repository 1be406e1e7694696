import base64

import pytest
from google.protobuf.json_format import ParseDict

from driftloop.errors import InvalidValue
from driftloop.reading.protoc import compile_files
from tests.support.reading import reader_for, row_of
from tests.support.registry import message_class, protobuf_writer, register

VISIT = """
syntax = "proto3";
package web;
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
message Visit {
  enum Plan { FREE = 0; PAID = 1; }
  message User { bool vip = 1; int64 age = 2; Plan plan = 3; }
  User user = 1;
  double spent = 2;
  optional int32 rating = 3;
  google.protobuf.Timestamp at = 4;
  google.protobuf.DoubleValue discount = 5;
  repeated string tags = 6;
  map<int32, User> friends = 7;
  oneof payment { string card = 8; int32 points = 9; }
  Visit previous = 10;
}
message Other { string name = 1; }
"""
USER = {"vip": False, "age": 0, "plan": "FREE"}
UNSET = dict.fromkeys(["user", "rating", "at", "discount", "card", "points", "previous"])
EMPTY = UNSET | {"spent": 0, "tags": [], "friends": {}}


@pytest.fixture(scope="module")
def visits(registry):
    return protobuf_writer(registry, VISIT), reader_for(registry)


def test_an_omitted_default_is_its_value_and_an_unset_optional_is_missing(visits):
    write, reader = visits
    assert row_of(reader, write({})) == EMPTY
    zeros = {"rating": 0, "discount": 0, "points": 0}
    assert row_of(reader, write({"user": {}} | zeros)) == EMPTY | zeros | {"user": USER}


def test_nested_messages_enums_maps_and_times_are_plain_values(visits):
    write, reader = visits
    user = {"vip": True, "age": 2**60, "plan": "PAID"}
    visit = {"user": user, "at": "2026-03-01T12:00:00.250000+00:00", "tags": ["a"], "card": "c"}
    row = row_of(reader, write(visit | {"friends": {"4": {}}, "previous": {"spent": 2.5}}))
    assert row == EMPTY | visit | {"friends": {"4": USER}, "previous": EMPTY | {"spent": 2.5}}


def test_the_frame_says_which_of_the_files_messages_a_record_is(visits):
    write, reader = visits
    frame = write({})[:5]
    assert row_of(reader, frame + b"\x02\x02" + b"\x0a\x02hi") == {"name": "hi"}
    unknown_plan = b"\x18\x09"
    assert row_of(reader, frame + b"\x04\x00\x00" + unknown_plan) == USER | {"plan": "9"}
    for payload in b"\x02\x08", b"\x01", b"", b"\0\xff":
        assert "does not fit schema" in row_of(reader, frame + payload)


def test_imports_are_followed_through_the_registry(registry):
    money = 'syntax = "proto3"; package shop; message Money { int64 cents = 1; }'
    order = 'syntax = "proto3"; import "shop/money.proto"; message Order { shop.Money total = 1; }'
    references = {"shop/money.proto": register(registry, money, "PROTOBUF")[1]}
    frame, _ = register(registry, order, "PROTOBUF", references)
    kind, row = message_class({"shop/money.proto": money, "order": order}), {"total": {"cents": 5}}
    value = frame + b"\0" + ParseDict(row, kind()).SerializeToString()
    assert row_of(reader_for(registry), value) == row


def test_confluents_decimals_and_googles_dates_need_no_reference(registry):
    text = """syntax = "proto3";
    import "confluent/type/decimal.proto"; import "google/type/date.proto";
    message Bill { confluent.type.Decimal total = 1; google.type.Date due = 2; }"""
    bill = {"total": {"value": "BNI=", "scale": 2}, "due": {"year": 2026, "month": 3, "day": 1}}
    value = protobuf_writer(registry, text)(bill)
    assert row_of(reader_for(registry), value) == {"total": 12.34, "due": "2026-03-01"}


def test_a_serialised_schema_is_the_same_as_its_text():
    files = compile_files({"visit": VISIT})
    assert compile_files({"visit": base64.b64encode(files[-1][1]).decode()}) == files


def test_a_schema_that_does_not_compile_says_why():
    with pytest.raises(InvalidValue, match='"Nothing" is not defined'):
        compile_files({"bad": 'syntax = "proto3"; message A { Nothing a = 1; }'})
