# As `work` in tasks.py, but deaf to TERM, and with the work in a grandchild of the daemon.
name=$1 beats=$2
note() { echo "$1 $name $$ $TORTURE_DAEMON $EPOCHREALTIME" >>"$TORTURE_LEDGER"; }

trap '' TERM
note start
if ((beats)) && mkdir "$TORTURE_LEDGER.$name" 2>/dev/null; then
    (for ((; beats; beats--)); do sleep 0.05 && note beat; done)
fi
# Should it outlive its daemon, it stays long enough to meet its next run, however slow the restart.
while ((SECONDS < 30)) && [[ ! -e /proc/$TORTURE_DAEMON ]]; do sleep 0.2 && note beat; done
note end
