from warpgrade.cli.main import main

main()
