<?xml version="1.0" encoding="UTF-8"?>
<!-- Written by torchmatrix. -->
{% macro tally(counts) -%}
tests="{{ counts.total() }}" failures="{{ counts['failure'] }}" errors="{{ counts['error'] }}" skipped="{{ counts['skipped'] }}"
{%- endmacro %}
<testsuites name="torchmatrix" {{ tally(total) }}>
{% for suite in suites %}
  {% set classname = suite.name | e %}
  <testsuite name="{{ classname }}" {{ tally(suite.counts) }}>
  {% for name, kind, message, detail, seconds, output in suite.cases %}
    {% if kind == "passed" %}
    <testcase classname="{{ classname }}" name="{{ name }}" time="{{ '%.3f' % seconds }}"/>
    {% else %}
    <testcase classname="{{ classname }}" name="{{ name }}" time="{{ '%.3f' % seconds }}">
      <{{ kind }} message="{{ message }}">{{ detail }}</{{ kind }}>
      {% if output %}
      <system-out>{{ output }}</system-out>
      {% endif %}
    </testcase>
    {% endif %}
  {% endfor %}
  </testsuite>
{% endfor %}
</testsuites>
