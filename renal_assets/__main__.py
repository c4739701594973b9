from renal_assets.cli.main import main

main()
