smoke:
  image: node:22
  script:
    - tar -xf vendor/neo-harness-*.tar.gz -C /usr/local --strip-components=1
    - neo-harness run --log-dir smoke/logs --junit smoke/junit.xml
  artifacts:
    when: always
    paths: [smoke/]
    reports:
      junit: smoke/junit.xml
