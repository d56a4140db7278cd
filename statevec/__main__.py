from statevec.cli.main import main

main(prog_name="statevec")
