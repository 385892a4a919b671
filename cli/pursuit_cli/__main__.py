from pursuit_cli.main import main

main()
