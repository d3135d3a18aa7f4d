from calibrant.cli.app import main

main()
