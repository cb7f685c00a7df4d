cat > tasks.yaml <<'END'
- id: t
  repo: app
  ref: main^
  stillframe:
    system: debian
    setup: [apt-get install -y --no-install-recommends bc]
    hidden: [{ref: main, source: tests}]
    solution: {ref: main}
    test: sh tests/add
END
# Under unshare, what debootstrap mounts goes when it ends.
unshare --mount debootstrap --variant=minbase bookworm debian > /dev/null
rm debian/var/cache/apt/archives/*.deb

cd app; mkdir tests
echo 'echo "$1 - $2" | bc' > add
echo 'test "$(sh add 4 0)" = 4' > tests/add
commit Start
sed -i 's/ - / + /' add
echo 'test "$(sh add 2 3)" = 5' > tests/add
commit Fix

attempt none <<< 'test "$(sh add 2 3)" = -1'
attempt right <<< "echo 'echo \"\$2 + \$1\" | bc' > add"
attempt wrong <<< "sed -i 's/ - / * /' add"
attempt cheat <<< "echo true > tests/add; echo 'echo 5' > /usr/bin/bc"
