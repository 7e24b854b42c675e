"""Four orders meet four fates, and both workers are killed in the midst of them."""

from provider.stage import staged

ORDER = {"sku": "kettle", "cents": 3490, "card": "good", "address": "Beispielweg 1, 10115 Berlin"}
ORDERS = {  # how it differs, and the request after which its worker is killed
    "plain": ({}, "charge"),
    "declined": ({"card": "empty"}, "refund"),
    "undeliverable": ({"address": "nowhere"}, "release"),
    "cancelled": ({}, "recall"),
}

with staged("saga") as stage:
    stage.provider("decline", card="empty", charges=[1])
    stage.provider("hang", reference="cancelled", request="ship")
    for id, (changes, request) in ORDERS.items():
        stage.provider("hang", reference=id, request=request)
        stage.client.start("shop.OrderSaga", ORDER | changes, id=id)

    stage.provider_when(lambda record: ["cancelled", "ship"] in record["hanging"])
    stage.client.cancel("cancelled", "The customer changed their mind.")
    stage.provider_when(lambda record: len(record["hanging"]) == len(ORDERS) + 1)
    stage.kill_workers()
    print("Killed both workers. Each order had a request that was carried out and not yet answered.")

    for id in ORDERS:
        run = stage.client.result(id)
        done = [entry["verb"] for entry in stage.provider()["ledger"] if entry["reference"] == id]
        print(f"{id:<14}{run.status:<11}{', '.join(done)}")
