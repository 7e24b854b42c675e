"""Stands in for a shop's stock system, payment gateway and carrier, in one SQLite file.

As with the real ones, each request carries a key, and a repeat gets the first answer and changes nothing.
The card `test-declined` is declined. `test-flaky` loses the first answer, and `test-down` every answer.
"""

import functools
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS requests (key TEXT PRIMARY KEY, answer TEXT);
CREATE TABLE IF NOT EXISTS stock (sku TEXT PRIMARY KEY, free INTEGER CHECK (free >= 0));
CREATE TABLE IF NOT EXISTS reservations (order_id TEXT, sku TEXT, quantity INTEGER);
CREATE TABLE IF NOT EXISTS payments (order_id TEXT, cents INTEGER, status TEXT);
CREATE TABLE IF NOT EXISTS labels (number INTEGER PRIMARY KEY, order_id TEXT, address TEXT);
CREATE TABLE IF NOT EXISTS released (order_id TEXT PRIMARY KEY);
INSERT OR IGNORE INTO stock VALUES ('kettle', 100000), ('mug', 100000), ('teapot', 3);
COMMIT;
"""


def connect():
    path = Path(os.environ.get("SHOP_LEDGER", ".ctrlflow/shop.sqlite"))
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path, timeout=60, isolation_level=None)
    db.executescript(SCHEMA)
    return closing(db)


def once(request):
    """Turns request(db, ...) into request(key, ...). The change and its key are one transaction."""

    @functools.wraps(request)
    def with_key(key, *arguments):
        with connect() as db, db:
            db.execute("BEGIN IMMEDIATE")
            if known := db.execute("SELECT answer FROM requests WHERE key = ?", [key]).fetchone():
                return json.loads(known[0])
            answer = request(db, *arguments)
            db.execute("INSERT INTO requests VALUES (?, ?)", [key, json.dumps(answer)])
            return answer

    return with_key


@once
def reserve(db, order, lines):
    if is_released(db, order):
        return {"ok": False, "reason": "The order was released."}
    free = dict(db.execute("SELECT sku, free FROM stock"))
    for line in lines:
        free[line["sku"]] -= line["quantity"]
    if short := [sku for sku in free if free[sku] < 0]:
        return {"ok": False, "reason": f"Out of stock: {', '.join(short)}."}
    for line in lines:
        db.execute("UPDATE stock SET free = free - :quantity WHERE sku = :sku", line)
        db.execute("INSERT INTO reservations VALUES (?, ?, ?)", [order, line["sku"], line["quantity"]])
    return {"ok": True}


def authorize(key, order, card, cents):
    with connect() as db:
        repeated = db.execute("SELECT 1 FROM requests WHERE key = ?", [key]).fetchone()
    answer = hold_money(key, order, card, cents)
    if card == "test-down" or (card == "test-flaky" and not repeated):
        raise TimeoutError
    return answer


@once
def hold_money(db, order, card, cents):
    if is_released(db, order):
        return {"ok": False, "reason": "The order was released."}
    if card == "test-declined":
        return {"ok": False, "reason": "The card was declined."}
    db.execute("INSERT INTO payments VALUES (?, ?, 'held')", [order, cents])
    return {"ok": True}


@once
def capture(db, order):
    taken = "UPDATE payments SET status = 'paid' WHERE order_id = ? AND status = 'held' RETURNING cents"
    return sum(cents for (cents,) in db.execute(taken, [order]))


@once
def release(db, order):
    """Gives back the stock and the money, and refuses what a cancelled step may still ask for."""
    db.execute("INSERT OR IGNORE INTO released VALUES (?)", [order])
    reserved = db.execute("DELETE FROM reservations WHERE order_id = ? RETURNING quantity, sku", [order])
    db.executemany("UPDATE stock SET free = free + ? WHERE sku = ?", reserved.fetchall())
    db.execute("UPDATE payments SET status = 'void' WHERE order_id = ? AND status = 'held'", [order])


@once
def book_label(db, order, address):
    number = db.execute("INSERT INTO labels (order_id, address) VALUES (?, ?)", [order, address]).lastrowid
    return f"PARCEL-{number:06}"


def is_released(db, order):
    return db.execute("SELECT 1 FROM released WHERE order_id = ?", [order]).fetchone() is not None
