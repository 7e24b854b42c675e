#!/bin/sh
# Takes one new order from its start to its end, with whichever ctrlflow is on PATH.
set -eu
bundle=$(dirname "$0")
id="order-$(date +%s)-$$"

# Status 3 says that the run has not ended: it is on disk, waiting for the warehouse.
ctrlflow run "$bundle" --id "$id" --input "@$bundle/input.json" || [ $? -eq 3 ]

printf '\nThat process has ended. A new one now answers for the warehouse, and carries the run on.\n\n'
ctrlflow signal "$id" warehouse packed --payload '{"parcels": 2}'

# If workers serve this data folder, the signal was only handed to them.
ctrlflow result "$id" >/dev/null
