from uss_dagster.cli.main import main

main()
