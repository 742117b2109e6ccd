from dye4ai_proxy.cli import run

run()
