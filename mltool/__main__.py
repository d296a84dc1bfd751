from mltool.cli.main import main

main()
