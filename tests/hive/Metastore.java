import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.lang.reflect.Method;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.TUGIBasedProcessor;
import org.apache.hadoop.hive.metastore.api.FieldSchema;
import org.apache.hadoop.hive.metastore.api.Partition;
import org.apache.hadoop.hive.metastore.api.SerDeInfo;
import org.apache.hadoop.hive.metastore.api.StorageDescriptor;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.thrift.TProcessor;
import org.apache.thrift.TSerializer;
import org.apache.thrift.protocol.TSimpleJSONProtocol;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;
import org.apache.thrift.transport.TTransportFactory;

/**
 * Hive's metastore on loopback. Before release 4, Hive's own main class listens on every interface, so this one serves
 * the same handler through the same processors and transports. Reflection covers what differs between releases.
 *
 * <p>Arguments: RELEASE PORT HTTP_PORT [KEYTAB PRINCIPAL QOP]. Over HTTP, tests see and change the default database
 * without Weir's client: /show/TABLE, /drop/TABLE and /add-column/TABLE/NAME/TYPE.
 */
public final class Metastore {
    private static final String HIVE = "org.apache.hadoop.hive.";
    private static final String DATABASE = "default";

    private static int release;
    private static ThriftHiveMetastore.Iface handler;

    private Metastore() {}

    public static void main(String[] args) throws Exception {
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        release = Integer.parseInt(args[0]);
        Object conf = release < 3
            ? Class.forName(HIVE + "conf.HiveConf").getConstructor().newInstance()
            : call(Class.forName(HIVE + "metastore.conf.MetastoreConf"), "newMetastoreConf");
        handler = (ThriftHiveMetastore.Iface) (release < 4
            ? call(HiveMetaStore.class, "newRetryingHMSHandler", "weir", conf, false)
            : call(HiveMetaStore.class, "newHMSHandler", conf));
        prepareDatabase();

        TThreadPoolServer.Args options = new TThreadPoolServer.Args(new TServerSocket(loopback(args[1])));
        String security = HIVE + (release < 3 ? "thrift." : "metastore.security.");
        if (args.length > 3) {
            Object bridge = call(Class.forName(security + "HadoopThriftAuthBridge"), "getBridge");
            Object server = call(bridge, "createServer", args[3], args[4], "");
            Map<String, String> sasl = new HashMap<>(Collections.singletonMap("javax.security.sasl.qop", args[5]));
            sasl.put("javax.security.sasl.server.authentication", "true");
            options.transportFactory((TTransportFactory) call(server, "createTransportFactory", sasl));
            options.processor((TProcessor) call(server, "wrapProcessor", new ThriftHiveMetastore.Processor<>(handler)));
        } else {
            Class<?> factory = Class.forName(security + "TUGIContainingTransport$Factory");
            options.transportFactory((TTransportFactory) factory.getConstructor().newInstance());
            options.processor(new TUGIBasedProcessor<>(handler));
        }
        HttpServer http = HttpServer.create(loopback(args[2]), 0);
        http.createContext("/", Metastore::answer);
        http.start();
        System.out.println("the metastore is listening");
        new TThreadPoolServer(options).serve();
    }

    /** The metastore creates its tables in Derby on first use, which is slow, and can deadlock under several calls. */
    private static void prepareDatabase() throws Exception {
        StorageDescriptor storage = new StorageDescriptor();
        storage.addToCols(new FieldSchema("line", "string", null));
        storage.setSerdeInfo(new SerDeInfo());
        Table table = new Table();
        table.setDbName(DATABASE);
        table.setTableName("first");
        table.setSd(storage);
        table.setParameters(new HashMap<>());
        table.addToPartitionKeys(new FieldSchema("dt", "string", null));
        handler.create_table(table);
        handler.append_partition(DATABASE, "first", Collections.singletonList("1"));
        handler.drop_table(DATABASE, "first", true);
    }

    private static InetSocketAddress loopback(String port) {
        return new InetSocketAddress("127.0.0.1", Integer.parseInt(port));
    }

    /** Calls a method of an object, or a static method of a class. */
    private static Object call(Object target, String name, Object... values) throws Exception {
        Class<?> owner = target instanceof Class ? (Class<?>) target : target.getClass();
        List<Method> methods = new ArrayList<>(Arrays.asList(owner.getDeclaredMethods()));
        methods.addAll(Arrays.asList(owner.getMethods()));
        for (Method method : methods) {
            Class<?>[] types = method.getParameterTypes();
            if (method.getName().equals(name) && types.length == values.length
                    && (types.length == 0 || types[0].isInstance(values[0]))) {
                method.setAccessible(true);
                return method.invoke(target, values);
            }
        }
        throw new NoSuchMethodException(name);
    }

    private static void answer(HttpExchange exchange) throws IOException {
        int status = 200;
        String text;
        try {
            text = act(exchange.getRequestURI().getPath().substring(1).split("/"));
        } catch (Exception error) {
            status = 500;
            text = error + ": " + error.getCause();
        }
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        exchange.sendResponseHeaders(status, bytes.length);
        exchange.getResponseBody().write(bytes);
        exchange.close();
    }

    private static String act(String[] words) throws Exception {
        String name = words[1];
        if (!handler.get_all_tables(DATABASE).contains(name)) {
            return "null";
        }
        if (words[0].equals("drop")) {
            handler.drop_table(DATABASE, name, true);
            return "null";
        }
        Table table = table(name);
        if (words[0].equals("add-column")) {
            table.getSd().addToCols(new FieldSchema(words[2], words[3], null));
            handler.alter_table(DATABASE, name, table);
        }
        TSerializer json = new TSerializer(new TSimpleJSONProtocol.Factory());
        List<String> partitions = new ArrayList<>();
        for (Partition partition : handler.get_partitions(DATABASE, name, (short) -1)) {
            partitions.add(new String(json.serialize(partition), StandardCharsets.UTF_8));
        }
        return "[" + new String(json.serialize(table), StandardCharsets.UTF_8) + "," + partitions + "]";
    }

    private static Table table(String name) throws Exception {
        if (release < 2) {
            return (Table) call(handler, "get_table", DATABASE, name);
        }
        Class<?> type = Class.forName(HIVE + "metastore.api.GetTableRequest");
        Object request = type.getConstructor(String.class, String.class).newInstance(DATABASE, name);
        return (Table) call(call(handler, "get_table_req", request), "getTable");
    }
}
