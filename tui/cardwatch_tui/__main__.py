from cardwatch_tui.cli import main

main()
