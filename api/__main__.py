from beliefmesh.cli import main

main()
