from dye4ai_proxy.cli import main

main()
