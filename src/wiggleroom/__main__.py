from wiggleroom.cli import main

main()
