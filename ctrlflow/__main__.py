from ctrlflow.ops.cli.main import main

main()
