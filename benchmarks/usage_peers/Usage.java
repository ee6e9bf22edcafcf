// The usage job on Kafka Streams: the Processor API, two RocksDB stores, exactly-once.
// Arguments: broker, topic, number of events, result file.

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.*;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.*;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.BloomFilter;
import org.rocksdb.Options;

public class Usage {
  @JsonIgnoreProperties(ignoreUnknown = true)
  public static class Job {
    public String cluster, job_id, account, user, queue;
    public long ended_ms, cpus;
    public double wall_s, cpu_s;
  }

  /** Nearly every look-up is of a new job, which a Bloom filter answers without a read. */
  public static class Tuning implements RocksDBConfigSetter {
    final BloomFilter filter = new BloomFilter();

    public void setConfig(String store, Options options, Map<String, Object> configs) {
      var table = (BlockBasedTableConfig) options.tableFormatConfig();
      options.setTableFormatConfig(table.setFilterPolicy(filter));
    }

    public void close(String store, Options options) {
      filter.close();
    }
  }

  static final ObjectReader JOBS = new ObjectMapper().readerFor(Job.class);
  static final CountDownLatch done = new CountDownLatch(1);
  static long total, seen;
  static double halfCpuS;

  static double cpuS() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos() / 1e9;
  }

  static class Count implements Processor<byte[], byte[], Void, Void> {
    KeyValueStore<String, byte[]> jobs, sums;

    public void init(ProcessorContext<Void, Void> context) {
      jobs = context.getStateStore("jobs");
      sums = context.getStateStore("sums");
    }

    public void process(Record<byte[], byte[]> record) {
      Job job = parse(record.value());
      String key = job.cluster + "|" + job.ended_ms + "|" + job.job_id;
      byte[] known = jobs.get(key);
      if (!Arrays.equals(known, record.value())) {
        if (known != null) add(parse(known), -1);
        jobs.put(key, record.value());
        add(job, 1);
      }
      if (++seen == total / 2) halfCpuS = cpuS();
      if (seen == total) done.countDown();
    }

    void add(Job job, int sign) {
      String key =
          job.cluster + "|" + job.ended_ms / 86_400_000 + "|" + job.account + "|" + job.user + "|"
              + job.queue;
      byte[] known = sums.get(key);
      var sum = ByteBuffer.wrap(known == null ? new byte[24] : known.clone());
      sum.putLong(0, sum.getLong(0) + sign);
      sum.putDouble(8, sum.getDouble(8) + sign * job.cpus * job.wall_s);
      sum.putDouble(16, sum.getDouble(16) + sign * job.cpu_s);
      sums.put(key, sum.array());
    }

    static Job parse(byte[] value) {
      try {
        return JOBS.readValue(value);
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }
  }

  static StoreBuilder<KeyValueStore<String, byte[]>> store(String name) {
    return Stores.keyValueStoreBuilder(
        Stores.persistentKeyValueStore(name), Serdes.String(), Serdes.ByteArray());
  }

  public static void main(String[] args) throws Exception {
    total = Long.parseLong(args[2]);
    var bytes = Serdes.ByteArray().deserializer();
    var topology =
        new Topology()
            .addSource("in", bytes, bytes, args[1])
            .addProcessor("count", Count::new, "in")
            .addStateStore(store("jobs"), "count")
            .addStateStore(store("sums").withCachingEnabled(), "count");
    var settings = new Properties();
    settings.put("application.id", "streams-" + UUID.randomUUID());
    settings.put("bootstrap.servers", args[0]);
    settings.put("state.dir", "streams-state");
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("commit.interval.ms", 1000);
    settings.put("statestore.cache.max.bytes", 64 << 20);
    settings.put("rocksdb.config.setter", Tuning.class);
    settings.put("producer.batch.size", 512 << 10);
    settings.put("producer.transaction.timeout.ms", 60_000);
    settings.put("consumer.max.poll.records", 5000);
    try (var streams = new KafkaStreams(topology, settings)) {
      streams.start();
      done.await();
      double warmCpuS = cpuS() - halfCpuS;
      Thread.sleep(2000); // for the last commit
      var sums = new HashMap<String, List<Number>>();
      var query =
          StoreQueryParameters.fromNameAndType(
              "sums", QueryableStoreTypes.<String, byte[]>keyValueStore());
      try (var rows = streams.store(query).all()) {
        rows.forEachRemaining(
            row -> {
              var sum = ByteBuffer.wrap(row.value);
              sums.put(row.key, List.of(sum.getLong(0), sum.getDouble(8), sum.getDouble(16)));
            });
      }
      new ObjectMapper().writeValue(new File(args[3]), Map.of("cpu_s", warmCpuS, "sums", sums));
    }
  }
}
