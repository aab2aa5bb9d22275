from soilcube.cli import main

main()
