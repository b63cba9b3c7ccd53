from fusegl.cli import main

raise SystemExit(main())
